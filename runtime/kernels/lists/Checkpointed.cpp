// The ops that Transforms/Gradients/CheckpointLoops.cpp makes.
#include "../../tapes/Tape.h"
#include "Families.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {
namespace {

/// Kept by the site, so that the loop's random ops start again, or go on, when the program's do.
Ref<Loop> loopOf(KernelCall& call) {
  struct Versions final : Object {
    std::map<const LoopCode*, Ref<Loop>> byCode;
  };
  std::scoped_lock lock(call.state().mutex);
  if (!call.state().value)
    call.state().value = make<Versions>();
  auto& loops = static_cast<Versions&>(*call.state().value).byCode;
  const LoopCode* code = Loop::codeOf(call.site()).get();
  if (!loops.contains(code)) {
    Ref<Loop> loop = make<Loop>(call.site());
    if (!loops.empty())
      loop->program = loop->program.continuing(loops.begin()->second->program);
    loops[code] = std::move(loop);
  }
  return loops[code];
}

Run& currentRun() {
  Run* run = Run::current();
  require(run != nullptr, "This op belongs in the steps of a checkpointed loop");
  return *run;
}

/// The inputs are the loop's variables, and then what its steps read from outside.
void checkpointedLoop(KernelCall& call) {
  CallScope* scope = CallScope::current();
  require(scope != nullptr, "A checkpointed loop must run on the thread that called its program");
  Ref<Loop> loop = loopOf(call);
  std::vector<Tensor> variables, captures;
  for (int index = 0; index < call.inputCount(); ++index)
    (index < call.outputCount() ? variables : captures).push_back(call.take(index));

  Run* outer = scope->run;
  if (!outer && !scope->budget)
    scope->budget = std::make_shared<Budget>(call.attribute<int64_t>("limit"));
  std::shared_ptr<Nest> nest = outer ? outer->nest : std::make_shared<Nest>(scope->budget);
  if (!outer)
    for (const Tensor& capture : captures)
      nest->given.insert(capture.owner());

  std::scoped_lock lock(nest->budget->mutex);
  auto history = std::make_shared<History>(loop, nest, std::move(captures));
  Journal::Place start;
  int64_t noted = nest->journalBytes;
  if (history->record(variables, outer ? outer->place : start, outer && outer->repeats, scope->options))
    for (size_t tape = 0; tape < loop->tapes.size(); ++tape) {
      Tensor& variable = variables[loop->tapes[tape]];
      variable = Tensor::ofObject(DType::Variant, make<Tape>(history, tape, variable));
    }
  if (outer)
    outer->notedBytes += nest->journalBytes - noted;
  for (int index = 0; index < call.outputCount(); ++index)
    call.setOutput(index, std::move(variables[index]));
}

void tapesFit(KernelCall& call) { call.setOutput(0, boolScalar(currentRun().goesOn(call))); }

void note(KernelCall& call) { currentRun().note(call.attribute<int64_t>("key"), call.take(0)); }

void recall(KernelCall& call) {
  Run& run = currentRun();
  call.setOutput(0, run.nest->journal.recallValue(run.place, call.attribute<int64_t>("key")));
}

} // namespace

KernelTable checkpointedKernels() {
  static constexpr Kernel kTable[] = {
      {"_CheckpointedLoop", checkpointedLoop}, {"_TapesFit", tapesFit}, {"_Note", note}, {"_Recall", recall}};
  return kTable;
}

} // namespace tensorspool::runtime
