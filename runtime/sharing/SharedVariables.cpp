#include "tensorspool/runtime/SharedVariables.h"

#include "variables/VariableInputs.h"

#include <ctime>

namespace tensorspool::runtime {

using namespace std::chrono_literals;

namespace {

/// How long a loop works on its own values at a time.
constexpr std::chrono::nanoseconds kShortestInterval = 2ms, kLongestInterval = 250ms;
constexpr int kWorkPerCatchingUp = 20;
/// Code that uses a variable no more often than this is probably not a loop, and needs no news of it.
constexpr int kOpsOutsideLoops = 8;
/// The largest variable that is watched as a flag.
constexpr int64_t kFlagBytes = 1024;

/// Coarse, but cheap enough for every op on a variable.
std::chrono::nanoseconds coarseTime() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

/// Python code can reach any variable, even where its op claims to have no state.
bool mayUseVariables(const Site& site, std::span<const Tensor> inputs) {
  return site.attributes.getOr("_stateful", false) || site.origin.op.find("PyFunc") != std::string::npos ||
         std::ranges::any_of(inputs, [](const Tensor& input) { return input.dtype() == DType::Resource; });
}

} // namespace

Tensor SharedVariables::add(Tensor handle, uint64_t identity, const TensorType& type, bool mayBeWritten,
                            VariableHabits& habits) {
  VariableView*& known = byIdentity_[identity];
  if (!known)
    known =
        &views_.emplace_back(*this, HostVariable{&host_, std::move(handle), type.dtype}, type.shape, habits);
  VariableView& view = *known;
  view.identity_ = identity;
  view.mayBeWritten_ |= mayBeWritten;
  return Tensor::ofObject(DType::Resource, view.local_);
}

void SharedVariables::takeTurn(const std::atomic<bool>& interrupt) {
  std::vector<uint64_t> written;
  for (const VariableView& view : views_)
    if (view.mayBeWritten_)
      written.push_back(view.identity_);
  turn_.take(std::move(written), interrupt);
  turnBegan_ = std::chrono::steady_clock::now();
}

std::vector<Tensor> SharedVariables::call(const Program& program, std::vector<Tensor> arguments,
                                          const std::atomic<bool>* interrupt) {
  std::vector<Tensor> results;
  try {
    results = program.run(std::move(arguments), {.host = this, .interrupt = interrupt});
  } catch (...) {
    letGo();
    throw;
  }
  letGo();
  for (Tensor& result : results)
    if (VariableView* view = viewOf(result))
      result = view->variable_.handle;
  return results;
}

void SharedVariables::run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  if (!std::exchange(isForwarding_, false) && mayUseVariables(site, inputs)) {
    hasRunOnHost_ = true;
    letGo();
    turn_.giveUp(); // The op may wait for a call that waits for this one.
  }
  std::vector<Tensor> passed;
  passed.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    VariableView* view = viewOf(input);
    passed.push_back(view ? view->variable_.handle : input);
  }
  host_.run(site, passed, outputs);
}

void SharedVariables::forward(KernelCall& call) {
  isForwarding_ = true;
  call.runOnHost();
}

void SharedVariables::begin(VariableView& view) {
  if (!std::exchange(isInUse_, true)) {
    caughtUp_ = coarseTime();
    interval_ = kShortestInterval;
  } else if (isTimeToCatchUp(++view.use_.ops > kOpsOutsideLoops ? interval_ : kLongestInterval)) {
    catchUp();
  }
}

void SharedVariables::fetch(VariableView& view) {
  auto start = std::chrono::steady_clock::now();
  std::vector<VariableView*> wanted;
  if (!std::exchange(hasFetched_, true))
    for (VariableView& each : views_)
      if (&each == &view ||
          (!each.isLoaded_ && !each.onlyOp_ && each.use_.updates == 0 && each.habits_.isReadFirst))
        wanted.push_back(&each);
  if (wanted.size() > 1) {
    fetchTogether(wanted);
  } else if (view.adopt(view.variable_.read())) {
    // Whoever changed this one may have changed others first.
    Tensor value = view.local_->value;
    forgetReads();
    view.adopt(std::move(value));
  }
  account(start);
}

void SharedVariables::fetchTogether(std::span<VariableView* const> views) {
  std::vector<const HostVariable*> variables;
  for (VariableView* view : views)
    variables.push_back(&view->variable_);
  std::vector<Tensor> values = HostVariable::read(variables);
  for (size_t index = 0; index < views.size(); ++index)
    views[index]->adopt(std::move(values[index]));
}

void SharedVariables::forgetReads() {
  for (VariableView& view : views_)
    if (view.unsent_ == VariableView::Unsent::Nothing)
      view.forget();
}

void SharedVariables::sendUpdates() {
  std::ranges::sort(unsent_, std::greater(), &VariableView::lastUpdate_);
  while (!unsent_.empty()) {
    std::vector<VariableView*> waiting;
    for (; !unsent_.empty() && unsent_.back()->onlyOp_; unsent_.pop_back())
      waiting.push_back(unsent_.back());
    if (waiting.empty()) {
      VariableView* view = unsent_.back();
      unsent_.pop_back();
      view->send();
    }
    for (std::span rest(waiting); !rest.empty();) {
      auto unlike = std::ranges::stable_partition(rest, [first = rest[0]](VariableView* view) {
        return *view->onlyOp_ == *first->onlyOp_ && view->variable_.dtype == first->variable_.dtype;
      });
      sendTogether(rest.first(rest.size() - unlike.size()));
      rest = rest.last(unlike.size());
    }
  }
  hasUnsentFlags_ = false;
}

void SharedVariables::sendTogether(std::span<VariableView*> views) {
  const std::string& op = *views[0]->onlyOp_;
  std::vector<Tensor> inputs;
  inputs.reserve(2 * views.size());
  size_t companions = 0;
  for (VariableView* view : views) {
    companions = companions * 1'000'003 + std::hash<void*>()(&view->habits_);
    inputs.push_back(view->variable_.handle);
    inputs.push_back(std::exchange(view->onlyOperand_, {}));
    view->onlyOp_ = nullptr;
    view->unsent_ = VariableView::Unsent::Nothing;
    view->beforeUnsent_ = {};
    view->use_.updates = 1;
  }
  // The host takes milliseconds to prepare for a new set of variables.
  size_t step = views[0]->habits_.companions.exchange(companions) == companions ? inputs.size() : 2;
  for (size_t first = 0; first < inputs.size(); first += step)
    HostVariable::updateEach(host_, op, std::span(inputs).subspan(first, step));
}

bool SharedVariables::isTimeToCatchUp(Time interval) const { return coarseTime() - caughtUp_ > interval; }

void SharedVariables::catchUp() {
  auto start = std::chrono::steady_clock::now();
  sendUpdates();
  for (VariableView& view : views_) {
    if (!view.isLoaded_ || view.unsent_ != VariableView::Unsent::Nothing)
      continue;
    if (view.local_->value.bytes() <= kFlagBytes)
      view.putAside_ = view.local_->value;
    view.forget();
  }
  hasFetched_ = true; // One at a time from here on, in the order of the program.
  caughtUp_ = coarseTime();
  interval_ = kShortestInterval;
  account(start);
}

void SharedVariables::letGo() {
  if (!std::exchange(isInUse_, false))
    return;
  constexpr int64_t kManyDraws = 64;
  sendUpdates();
  for (VariableView& view : views_) {
    view.send();
    view.forget();
    view.putAside_ = {};
    VariableView::Use use = std::exchange(view.use_, {});
    view.habits_.isReadFirst.store(use.isReadFirst, std::memory_order_relaxed);
    view.habits_.samples.store(use.draws >= kManyDraws ? use.samples : 0, std::memory_order_relaxed);
  }
  hasFetched_ = false;
  hostUpdateCount_ = 0;
}

void SharedVariables::account(std::chrono::steady_clock::time_point start) {
  Time spent = std::chrono::steady_clock::now() - start;
  hostTime_ += spent;
  interval_ = std::min(interval_ + kWorkPerCatchingUp * spent, kLongestInterval);
}

} // namespace tensorspool::runtime
