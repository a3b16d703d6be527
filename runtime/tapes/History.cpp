#include "History.h"

#include "common/Inputs.h"
#include "tensorspool/runtime/Abi.h"

namespace tensorspool::runtime {
namespace {

constexpr int64_t kListBytes = sizeof(List) + 4 * kAlignment;

} // namespace

History::History(Ref<Loop> loop, std::shared_ptr<Nest> nest, std::vector<Tensor> captures)
    : loop_(std::move(loop)), nest_(std::move(nest)), captures_(std::move(captures)),
      lengths_(loop_->tapes.size()) {
  registration_ = budget().histories.insert(budget().histories.end(), this);
}

History::~History() {
  std::scoped_lock lock(budget().mutex);
  budget().histories.erase(registration_);
  budget().tapeBytes -= tapeBytes_;
  budget().stateBytes -= stateBytes_;
}

History::Chunk History::runChunk(Position& at, int64_t mostSteps, int64_t room, const Pass& pass,
                                 bool& ended) {
  const Loop& loop = *loop_;
  if (loop.fixedBytes > 0)
    mostSteps = std::min(mostSteps, room / loop.fixedBytes + 1);
  Chunk chunk{.firstStep = at.step};
  for (size_t variable : loop.tapes)
    chunk.tapes.push_back(at.variables[variable]);

  std::vector<Tensor> slots(loop.program.image().slotCount);
  slots[0] = integerScalar(DType::Int64, mostSteps);
  slots[1] = boolScalar(pass.repeats);
  slots[2] = boolScalar(pass.skipsOutputs);
  std::ranges::copy(captures_, std::ranges::move(at.variables, slots.begin() + 3).out);
  Run run{nest_, at.place, pass.repeats, room, loop.fixedBytes, Meter(&nest_->given)};
  CallScope scope(pass.options);
  scope.run = &run;
  Frame::run(loop.program, slots, pass.options, loop.code->entry);

  int64_t steps = slots[0].integer();
  std::move(slots.begin() + 1, slots.begin() + 1 + std::ssize(at.variables), at.variables.begin());
  for (size_t tape = 0; tape < loop.tapes.size(); ++tape)
    std::swap(chunk.tapes[tape], at.variables[loop.tapes[tape]]);
  ended = steps < mostSteps && !run.isFull;
  chunk.endStep = at.step += steps;
  chunk.bytes = steps * loop.fixedBytes + run.unevenBytes + std::ssize(loop.tapes) * kListBytes;
  largestStep_ = std::max(largestStep_, chunk.bytes / std::max<int64_t>(steps, 1));
  gap_ += chunk.bytes + run.meter.inInnerLoops;
  return chunk;
}

void History::keep(Chunk chunk) {
  // A copy has no spare room.
  for (Tensor& tape : chunk.tapes)
    if (listIn(tape).isDense())
      tape = handleOf(make<List>(listIn(tape)));
  int64_t bytes = chunk.bytes;
  chunks_.push_back(std::move(chunk));
  tapeBytes_ += bytes;
  budget().tapeBytes += bytes;
}

bool History::record(std::vector<Tensor>& variables, Journal::Place& place, bool repeats,
                     const RunOptions& options) {
  Position at{0, variables, place};
  int64_t made = 0;
  for (bool ended = false; !ended;) {
    int64_t room = at.step > 0 ? budget().chunkSize() : budget().firstChunkSize(loop_->usualBytes);
    Chunk chunk = runChunk(at, INT64_MAX, room, {repeats, false, options}, ended);
    made += chunk.bytes;
    if (ended)
      loop_->usualBytes = Budget::isRecycled(made) ? std::max(made, loop_->usualBytes.load()) : 0;
    if (budget().grows && chunk.firstStep == 0) // It comes on top of the room for making chunks again.
      budget().limit += ended ? 0 : chunk.bytes;
    if (ended && (chunk.firstStep == 0 ||
                  (chunk.firstStep == chunk.endStep && chunk.firstStep == chunks_[0].endStep))) {
      std::vector<Tensor>& tapes = chunks_.empty() ? chunk.tapes : chunks_[0].tapes;
      for (size_t tape = 0; tape < tapes.size(); ++tape)
        variables[loop_->tapes[tape]] = std::move(tapes[tape]);
      return false;
    }
    for (size_t tape = 0; tape < lengths_.size(); ++tape) {
      const List& list = listIn(chunk.tapes[tape]);
      lengths_[tape] += list.length();
      require(list.maxLength() < 0 || lengths_[tape] <= list.maxLength(),
              "Tried to push item into a full list list size: ", list.maxLength(),
              " max_num_elements: ", list.maxLength());
    }
    int64_t next = ended || (budget().grows && chunk.firstStep == 0) ? 0 : chunk.bytes;
    // A first step keeps less than the others, as its state is the caller's. That would be a poor estimate.
    bool canTell = chunk.firstStep > 0;
    if (chunk.endStep > chunk.firstStep)
      keep(std::move(chunk));
    if (checkpoints_.empty())
      setCheckpoint(at);
    else if (!ended)
      setCheckpointIfDue(at);
    budget().makeRoom(hasOverflowed_ ? next : 0);
    if (!repeats && canTell && !budget().grows)
      requireRoom();
  }
  stepCount_ = at.step;
  // A repeated step touches no resource, so none has to outlive the call.
  for (Tensor& capture : captures_)
    if (capture.dtype() == DType::Resource)
      capture = Tensor(DType::Resource, capture.shape());
  return true;
}

void History::requireRoom() const {
  const Budget& shared = budget();
  if (!hasOverflowed_ && shared.used() <= shared.limit)
    return;
  // Half for three checkpoints, and half for the first chunk, the one in use and the one being made.
  int64_t least = shared.journalBytes + 6 * std::max(largestState_, largestStep_);
  if (shared.used() > shared.limit)
    least = std::max(least, shared.used() + shared.used() / 2);
  if (least <= shared.limit)
    return;
  std::string notes;
  if (shared.journalBytes > 0)
    notes = " So far " + std::to_string(shared.journalBytes) +
            " bytes hold what cannot be computed again, such as the results of callbacks and the values of "
            "variables that change.";
  fail(Code::ResourceExhausted, "gradient_memory is ", shared.limit,
       " bytes, but the gradient of this loop needs at least ", least, ": its state has ", largestState_,
       " bytes, and each iteration keeps ", largestStep_, ".", notes);
}

void History::setCheckpointIfDue(const Position& at) {
  // Gaps as large as all checkpoints together make the sum of both least, for a loop of any length.
  dueGap_ = std::min(std::max(dueGap_, stateBytes_), budget().widestGap());
  if (hasOverflowed_ && gap_ >= dueGap_)
    setCheckpoint(at);
}

void History::setCheckpoint(const Position& at) {
  Checkpoint checkpoint{at.step, 0, sizeof(Checkpoint), at.variables, at.place};
  Meter meter(&nest_->given);
  for (size_t index = 0; index < checkpoint.variables.size(); ++index) {
    Tensor& variable = checkpoint.variables[index];
    if (const auto* list = objectAs<List>(firstObjectIn(variable));
        list && loop_->roles[index] == Loop::Output)
      variable =
          handleOf(make<List>(list->dtype(), list->declaredShape(), list->length(), list->maxLength()));
    checkpoint.bytes += meter.weigh(variable);
  }
  if (checkpoints_.empty())
    for (const Tensor& capture : captures_)
      checkpoint.bytes += meter.weigh(capture);
  int64_t bytes = checkpoint.bytes;
  checkpoints_.push_back(std::move(checkpoint));
  largestState_ = std::max(largestState_, bytes);
  stateBytes_ += bytes;
  budget().stateBytes += bytes;
  gap_ = 0;
}

bool History::dropOldestChunk() {
  size_t index = chunks_.size() > 1 && chunks_[1].endStep == endInUse_ ? 2 : 1;
  if (index >= chunks_.size())
    return false;
  hasOverflowed_ = true;
  eraseChunk(index);
  return true;
}

bool History::dropCheckpoint() {
  size_t count = checkpoints_.size();
  if (count < 2)
    return false;
  // A checkpoint is dispensable if a later one has a higher level. The last of those goes.
  int64_t highest = checkpoints_.back().level;
  for (size_t index = count - 2; index > 0; highest = std::max(highest, checkpoints_[index--].level))
    if (checkpoints_[index].level < highest) {
      eraseCheckpoint(index);
      return true;
    }
  if (count > 2)
    checkpoints_.back().level = checkpoints_[count - 2].level + 1;
  eraseCheckpoint(std::max<size_t>(count - 2, 1));
  return true;
}

void History::eraseChunk(size_t index) {
  tapeBytes_ -= chunks_[index].bytes;
  budget().tapeBytes -= chunks_[index].bytes;
  chunks_.erase(chunks_.begin() + index);
}

void History::eraseCheckpoint(size_t index) {
  stateBytes_ -= checkpoints_[index].bytes;
  budget().stateBytes -= checkpoints_[index].bytes;
  checkpoints_.erase(checkpoints_.begin() + index);
}

void History::forgetFrom(int64_t step) {
  while (chunks_.size() > 1 && chunks_.back().endStep > step)
    eraseChunk(chunks_.size() - 1);
  while (checkpoints_.size() > 1 && checkpoints_.back().step >= step)
    eraseCheckpoint(checkpoints_.size() - 1);
}

void History::repeatUpTo(int64_t step) {
  Checkpoint start = checkpoints_.back();
  while (chunks_.back().endStep > start.step)
    eraseChunk(chunks_.size() - 1);
  Position at{start.step, start.variables, start.place};
  const CallScope* scope = CallScope::current();
  Pass pass{true, true, {.interrupt = scope ? scope->options.interrupt : nullptr}};
  for (gap_ = 0; at.step < step;) {
    bool ended = false;
    Chunk chunk = runChunk(at, step - at.step, budget().chunkSize(), pass, ended);
    if (ended)
      fail(Code::Internal, "A repeated loop ended sooner than it did at first");
    int64_t next = at.step < step ? chunk.bytes : 0;
    keep(std::move(chunk));
    if (at.step < step)
      setCheckpointIfDue(at);
    budget().makeRoom(next);
  }
}

const History::Chunk& History::chunkEndingAt(int64_t step) {
  endInUse_ = step;
  // Tapes that have always fitted stay whole, for any number of backward passes.
  if (hasOverflowed_)
    forgetFrom(step);
  auto find = [&] { return std::ranges::lower_bound(chunks_, step, {}, &Chunk::endStep); };
  if (auto found = find(); found != chunks_.end() && found->endStep == step)
    return *found;
  repeatUpTo(step);
  return *find();
}

} // namespace tensorspool::runtime
