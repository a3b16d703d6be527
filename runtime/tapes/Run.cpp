#include "Run.h"

#include "Budget.h"

namespace tensorspool::runtime {

Ref<LoopCode> Loop::codeOf(const Site& site) {
  const auto* handle = site.attributes.find<Tensor>("code");
  auto* code = handle && handle->dtype() == DType::Variant ? handle->object<LoopCode>() : nullptr;
  require(code != nullptr, "The steps of the loop have not been compiled");
  return Ref<LoopCode>::share(code);
}

Loop::Loop(const Site& site)
    : code(codeOf(site)), program(code->image, code->entry),
      fixedBytes(site.attributes.get<int64_t>("fixed_bytes")) {
  for (int64_t role : site.attributes.list<int64_t>("roles")) {
    if (role == FixedTape || role == UnevenTape)
      tapes.push_back(roles.size());
    roles.push_back(static_cast<Role>(role));
  }
}

Nest::~Nest() {
  std::scoped_lock lock(budget->mutex);
  budget->journalBytes -= journalBytes;
}

void Nest::charge(int64_t bytes) {
  journalBytes += bytes;
  budget->journalBytes += bytes;
}

bool Run::goesOn(const KernelCall& call) {
  weighedLengths.resize(call.inputCount());
  for (int index = 0; index < call.inputCount(); ++index) {
    const List& tape = listIn(call.input(index));
    unevenBytes += meter.weighItems(tape, std::exchange(weighedLengths[index], tape.length()));
  }
  ++steps;
  isFull = steps > 0 && steps * fixedBytes + unevenBytes + notedBytes + meter.inInnerLoops >= room;
  return !isFull;
}

void Run::note(int64_t key, const Tensor& value) {
  int64_t bytes = nest->journal.noteValue(place, key, value);
  notedBytes += bytes;
  nest->charge(bytes);
}

Philox drawOnce(const Site& site, uint64_t blocks, const std::function<Philox()>& draw) {
  Run* run = Run::current();
  if (!run)
    return draw();
  auto key = reinterpret_cast<int64_t>(&site);
  if (run->repeats)
    return run->nest->journal.recallDraw(run->place, key, blocks);
  Philox generator = draw();
  run->nest->charge(run->nest->journal.noteDraw(run->place, key, generator, blocks));
  return generator;
}

} // namespace tensorspool::runtime
