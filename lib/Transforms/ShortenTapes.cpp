// A loop's gradient gets each step's values from a tape: a list that the forward loop pushes to once per
// step, and that the backward loop pops once per step.
//
// - A value that is the same at each step needs no tape.
// - An inner loop makes a new tape each time it runs, which goes on a tape of tapes. If the backward inner
//   loop takes as many steps as the forward one did, one flat tape holds the same values in the same order.
#include "Casts.h"
#include "TfBuilder.h"
#include "tensorspool/Analysis/Counters.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// A loop variable that each step passes through one op, and uses for nothing else.
struct Thread {
  Value initial() { return loop.getInits()[index]; }
  Value result() { return loop.getResult(index); }
  /// The variable now goes through an inner loop instead.
  void routeThrough(Thread inner) {
    inner.loop->setOperand(inner.index, loop.getAfterArguments()[index]);
    loop.getYieldOp().setOperand(index, inner.result());
  }

  scf::WhileOp loop;
  unsigned index;
  Operation* op;
};

std::optional<Thread> threadAt(Operation* owner, unsigned index, StringRef name) {
  auto loop = dyn_cast_if_present<scf::WhileOp>(owner);
  if (!loop)
    return std::nullopt;
  Value before = loop.getAfterArguments()[index], after = loop.getYieldOp().getOperand(index);
  Operation* op = producer(after, name);
  if (!op || op->getOperand(0) != before || op->getResult(0) != after || !before.hasOneUse() ||
      !after.hasOneUse() || !loop.getBeforeArguments()[index].hasOneUse())
    return std::nullopt;
  return Thread{loop, index, op};
}

/// The loop that filled this list from empty.
std::optional<Thread> fillerOf(Value list) {
  auto result = dyn_cast<OpResult>(list);
  if (!result || !list.hasOneUse())
    return std::nullopt;
  std::optional<Thread> filler = threadAt(result.getOwner(), result.getResultNumber(), "TensorListPushBack");
  return filler && producer(filler->initial(), "EmptyTensorList") && filler->initial().hasOneUse()
             ? filler
             : std::nullopt;
}

/// The loop that pops this list, which nothing else sees.
std::optional<Thread> drainerOf(Value list) {
  if (!list.hasOneUse())
    return std::nullopt;
  OpOperand& use = *list.use_begin();
  std::optional<Thread> drainer = threadAt(use.getOwner(), use.getOperandNumber(), "TensorListPopBack");
  return drainer && drainer->result().use_empty() && drainer->loop->getBlock() == list.getParentBlock()
             ? drainer
             : std::nullopt;
}

bool isStepCountOf(Value value, scf::WhileOp loop) {
  return value && value.getDefiningOp() == loop && countsSteps(loop, cast<OpResult>(value).getResultNumber());
}

bool cannotOverflow(Thread filler) {
  Value capacity = filler.initial().getDefiningOp()->getOperand(1);
  return constantIntegers(capacity) == Integers{-1} || llvm::is_contained(stepLimits(filler.loop), capacity);
}

/// What the forward loop pushed, if the value is what the backward loop pops from one of its tapes.
Value pushedAs(Value popped, scf::WhileOp forward, scf::WhileOp backward) {
  for (Value list : backward.getInits()) {
    std::optional<Thread> filler = fillerOf(list), drainer = drainerOf(list);
    if (filler && drainer && filler->loop == forward && drainer->op->getResult(1) == popped)
      return filler->op->getOperand(1);
  }
  return {};
}

void flatten(Thread filler, Thread drainer) {
  std::optional<Thread> innerFiller = fillerOf(filler.op->getOperand(1));
  std::optional<Thread> innerDrainer = drainerOf(drainer.op->getResult(1));
  if (!innerFiller || !innerDrainer || innerFiller->loop->getBlock() != filler.op->getBlock() ||
      !cannotOverflow(*innerFiller))
    return;
  Value steps = stepCount(innerDrainer->loop);
  Operation* empty = innerFiller->initial().getDefiningOp();
  if (!steps || !isStepCountOf(pushedAs(steps, filler.loop, drainer.loop), innerFiller->loop) ||
      !filler.loop.isDefinedOutsideOfLoop(empty->getOperand(0)))
    return;
  TfBuilder builder(filler.loop);
  Value unlimited = builder.integer(-1);
  Operation* flat = builder.clone(*empty);
  flat->setOperand(1, unlimited);
  filler.loop->setOperand(filler.index, flat->getResult(0));
  filler.routeThrough(*innerFiller);
  drainer.routeThrough(*innerDrainer);
}

} // namespace

void shortenTapes(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](scf::WhileOp forward) {
    for (Value list : forward.getResults()) {
      std::optional<Thread> filler = fillerOf(list), drainer = drainerOf(list);
      if (!filler || !drainer || !cannotOverflow(*filler) ||
          !isStepCountOf(stepCount(drainer->loop), forward))
        continue;
      Value item = filler->op->getOperand(1), popped = drainer->op->getResult(1);
      if (dtypeOf(item) != dtypeOf(popped))
        continue;
      if (forward.isDefinedOutsideOfLoop(item))
        popped.replaceAllUsesWith(item);
      else
        flatten(*filler, *drainer);
    }
  });
}

} // namespace tensorspool
