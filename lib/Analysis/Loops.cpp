#include "tensorspool/Analysis/Loops.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// Adds the limits that hold when the verdict does. Returns whether they are all that it asks.
bool findLimits(scf::WhileOp loop, Value verdict, Limits& limits, DenseSet<Value>& seen) {
  verdict = uncast(verdict);
  Operation* op = verdict.getDefiningOp();
  auto follow = [&](Value part) { return findLimits(loop, part, limits, seen); };
  // The first visit has had its say.
  if (!seen.insert(verdict).second)
    return true;
  if (isa_and_present<spool::TruthOp>(op) || is(op, Op::LogicalAnd))
    return llvm::count_if(op->getOperands(), follow) == op->getNumOperands();
  // Python's `and` is traced as `b if a else a`.
  if (auto branch = dyn_cast_if_present<scf::IfOp>(op)) {
    Value otherwise = branch.elseYield().getOperand(cast<OpResult>(verdict).getResultNumber());
    auto truth = branch.getCondition().getDefiningOp<spool::TruthOp>();
    if (truth && uncast(otherwise) == uncast(truth.getInput()))
      follow(otherwise);
    return false;
  }
  if (!is(op, Op::Less, Op::Greater))
    return false;
  auto variable = dyn_cast<BlockArgument>(uncast(op->getOperand(0)));
  Value limit = uncast(op->getOperand(1));
  if (!variable || variable.getOwner() != loop.getBeforeBody() || shapeOf(variable).rank() != 0 ||
      shapeOf(limit).rank() != 0 || !(loop.isDefinedOutsideOfLoop(limit) || constantOf(limit)))
    return false;
  limits.each.push_back({variable.getArgNumber(), limit, is(op, Op::Less)});
  return true;
}

bool setsOwnSlot(scf::WhileOp loop, spool::ListReserveOp reserve, spool::ListSetOp write) {
  runtime::DType dtype = dtypeOf(write.getItem());
  return reserve && isStepNumber(loop, write.getIndex()) && reserve.getLength() == stepCount(loop) &&
         !holdsObjects(dtype) && itemDType(reserve) == dtype;
}

} // namespace

int64_t strideOf(scf::WhileOp loop, unsigned variable) {
  Operation* next = uncast(loop.getYieldOp().getOperand(variable)).getDefiningOp();
  if (!is(next, Op::AddV2, Op::Sub) || uncast(next->getOperand(0)) != loop.getAfterArguments()[variable])
    return 0;
  std::optional<Integers> step = constantIntegers(next->getOperand(1));
  return step && step->size() == 1 && llvm::isInt<32>(step->front())
             ? (is(next, Op::Sub) ? -step->front() : step->front())
             : 0;
}

int64_t strideOf(scf::WhileOp loop, Value value) {
  auto variable = dyn_cast<BlockArgument>(value);
  return variable && variable.getOwner() == loop.getAfterBody() ? strideOf(loop, variable.getArgNumber()) : 0;
}

bool countsSteps(scf::WhileOp loop, unsigned variable) {
  return shapeOf(loop.getResult(variable)).rank() == 0 && strideOf(loop, variable) == 1 &&
         constantIntegers(loop.getInits()[variable]) == Integers{0};
}

bool isStepNumber(scf::WhileOp loop, Value value) {
  return strideOf(loop, value) == 1 && countsSteps(loop, cast<BlockArgument>(value).getArgNumber());
}

bool isInvariant(scf::WhileOp loop, unsigned variable) {
  Value next = loop.getYieldOp().getOperand(variable);
  return next == loop.getAfterArguments()[variable] || next == loop.getInits()[variable];
}

Operation* loopInvariantTo(Value value, Operation* op) {
  auto loop = op->getParentOfType<scf::WhileOp>();
  if (!loop || !loop.isDefinedOutsideOfLoop(value))
    return nullptr;
  Operation* outer = loopInvariantTo(value, loop);
  return outer ? outer : loop;
}

Limits limitsOf(scf::WhileOp loop) {
  Limits limits;
  DenseSet<Value> seen;
  limits.areAll = findLimits(loop, loop.getConditionOp().getCondition(), limits, seen);
  return limits;
}

SmallVector<Value> stepLimits(scf::WhileOp loop) {
  SmallVector<Value> values;
  for (auto [variable, limit, isUpper] : limitsOf(loop).each)
    if (isUpper && countsSteps(loop, variable) && loop.isDefinedOutsideOfLoop(limit))
      values.push_back(limit);
  return values;
}

Value stepCount(scf::WhileOp loop) {
  Limits limits = limitsOf(loop);
  SmallVector<Value> values = stepLimits(loop);
  bool counts = limits.areAll && values.size() == limits.each.size() && llvm::all_equal(values) &&
                !anyOp(loop.getBefore(), [](Operation* op) { return effectOf(op) == Effect::ChangesState; });
  return counts ? values[0] : nullptr;
}

bool mayWriteVariables(scf::WhileOp loop, bool apartFromDraws) {
  return anyOp(*loop, [&](Operation* op) {
    if (apartFromDraws && is(op, Family::Random))
      return false;
    bool takesVariable = llvm::any_of(op->getOperands(), isHandle) && !is(op, Family::Array);
    // A callback may, even if it claims to have no state.
    return is(op, Family::Callback) ||
           (effectOf(op) == Effect::ChangesState && (takesVariable || !kernelFor(op)));
  });
}

Operation* onlyUpdate(scf::WhileOp loop, unsigned variable) {
  Value before = loop.getAfterArguments()[variable], after = loop.getYieldOp().getOperand(variable);
  Operation* op = after.getDefiningOp();
  bool isOnly = op && op->getNumOperands() > 0 && op->getOperand(0) == before && op->getResult(0) == after &&
                before.hasOneUse() && after.hasOneUse() && loop.getBeforeArguments()[variable].hasOneUse();
  return isOnly ? op : nullptr;
}

Role roleOf(scf::WhileOp loop, unsigned variable) {
  Value initial = loop.getInits()[variable];
  Operation* update = onlyUpdate(loop, variable);
  if (isInvariant(loop, variable))
    return Role::Invariant;
  if (strideOf(loop, variable) != 0)
    return Role::Counter;
  if (auto write = dyn_cast_if_present<spool::ListSetOp>(update);
      write && setsOwnSlot(loop, initial.getDefiningOp<spool::ListReserveOp>(), write))
    return Role::OwnSlot;
  if (is(update, Op::TensorListAppendRows) && producer(initial, Op::EmptyTensorList))
    return Role::Rows;
  if (is(update, Op::TensorListPushBack, Op::TensorListPopBack))
    return is(update, Trait::Stores) ? Role::Pushed : Role::Popped;
  return is(update, Op::AddV2, Op::AddN, Op::Mul, Op::Minimum, Op::Maximum) ? Role::Reduction : Role::State;
}

bool hasIndependentSteps(scf::WhileOp loop) {
  auto isOwn = [&](unsigned variable) {
    return countsSteps(loop, variable) ||
           llvm::is_contained({Role::OwnSlot, Role::Rows}, roleOf(loop, variable));
  };
  return stepCount(loop) && llvm::all_of(llvm::seq(loop.getNumResults()), isOwn) &&
         !anyOp(loop.getAfter(), [](Operation* op) {
           // The journal and the budget of checkpoints belong to the thread that called the program.
           return effectOf(op) != Effect::None || runsOnHost(op) || is(op, Family::Control);
         });
}

} // namespace tensorspool
