#include "tensorspool/Analysis/Counters.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool {

using namespace mlir;

namespace {

void collectLimits(Value condition, scf::WhileOp loop, SmallVector<Value>& limits) {
  if (Operation* both = producer(condition, "LogicalAnd"); both && limits.size() < 8) {
    for (Value part : both->getOperands())
      collectLimits(part, loop, limits);
    return;
  }
  Operation* less = producer(condition, "Less");
  auto step = less ? dyn_cast<BlockArgument>(less->getOperand(0)) : nullptr;
  bool counts = step && step.getOwner() == loop.getBeforeBody() && countsSteps(loop, step.getArgNumber()) &&
                loop.isDefinedOutsideOfLoop(less->getOperand(1)) && shapeOf(less->getOperand(1)).rank() == 0;
  limits.push_back(counts ? less->getOperand(1) : nullptr);
}

} // namespace

bool countsSteps(scf::WhileOp loop, unsigned variable) {
  Operation* next = producer(loop.getYieldOp().getOperand(variable), "AddV2");
  return next && shapeOf(loop.getResult(variable)).rank() == 0 &&
         constantIntegers(loop.getInits()[variable]) == Integers{0} &&
         next->getOperand(0) == loop.getAfterArguments()[variable] &&
         constantIntegers(next->getOperand(1)) == Integers{1};
}

SmallVector<Value> stepLimits(scf::WhileOp loop) {
  auto truth = loop.getConditionOp().getCondition().getDefiningOp<spool::TruthOp>();
  SmallVector<Value> limits;
  collectLimits(truth ? Value(truth.getInput()) : loop.getConditionOp().getCondition(), loop, limits);
  return limits;
}

Value stepCount(scf::WhileOp loop) {
  SmallVector<Value> limits = stepLimits(loop);
  WalkResult effects = loop.getBefore().walk([](Operation* op) {
    return effectOf(op) == Effect::ChangesState ? WalkResult::interrupt() : WalkResult::advance();
  });
  return llvm::all_equal(limits) && !effects.wasInterrupted() ? limits[0] : nullptr;
}

} // namespace tensorspool
