#include "tensorspool/Analysis/Tapes.h"

#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// Whether each step passes the variable on through pushes alone, which are added to `pushes`.
bool isOnlyPushed(scf::WhileOp loop, unsigned variable, SmallVectorImpl<Operation*>& pushes) {
  Value version = loop.getYieldOp().getOperand(variable), first = loop.getAfterArguments()[variable];
  while (version != first && version.hasOneUse()) {
    Operation* op = version.getDefiningOp();
    if (!op || op->getBlock() != loop.getAfterBody())
      return false;
    unsigned index = cast<OpResult>(version).getResultNumber();
    if (is(op, Op::TensorListPushBack))
      pushes.push_back(op);
    else if (auto inner = dyn_cast<scf::WhileOp>(op);
             inner ? !isOnlyPushed(inner, index, pushes) : !isa<spool::CastOp>(op))
      return false;
    version = op->getOperand(index);
  }
  return version.hasOneUse() && loop.getBeforeArguments()[variable].hasOneUse();
}

bool isOnlyPopped(Value list) {
  for (Value version : versionsOf(list))
    for (OpOperand& use : version.getUses()) {
      Operation* user = use.getOwner();
      bool fits = isa<func::ReturnOp>(user)
                      ? user->getParentOp()->hasAttr(kResultDemands) // A backward function gets it.
                      : tfName(user).empty() || storedOperand(user) == &use ||
                            is(user, Op::TensorListPopBack, Op::ZerosLike);
      if (!fits)
        return false;
    }
  return true;
}

void collectKept(Value value, SmallVector<Value>& kept) {
  value = uncast(value);
  Operation* op = value.getDefiningOp();
  bool isVariant = dtypeOf(value) == runtime::DType::Variant;
  if (isVariant && isa_and_present<scf::IfOp, scf::IndexSwitchOp>(op))
    for (Value yielded : carriedInto(op, cast<OpResult>(value).getResultNumber()))
      collectKept(yielded, kept);
  else if (is(op, Op::OptionalFromValue))
    for (Value operand : op->getOperands())
      collectKept(operand, kept);
  else if (!is(op, Op::OptionalNone))
    kept.push_back(value);
}

} // namespace

int64_t gradientMemoryOf(Operation* op) {
  return intAttribute(isa<func::FuncOp>(op) ? op : op->getParentOfType<func::FuncOp>(), kGradientMemory);
}

std::optional<int64_t> staticBytes(Value value) {
  int64_t bytes = elementCount({elementCount(shapeOf(value)), sizeOf(dtypeOf(value))});
  return bytes < 0 || holdsObjects(dtypeOf(value)) ? std::nullopt : std::optional(bytes);
}

SmallVector<LoopTape> tapesOf(scf::WhileOp loop) {
  SmallVector<LoopTape> tapes;
  for (auto [variable, initial] : llvm::enumerate(loop.getInits())) {
    LoopTape tape{static_cast<unsigned>(variable)};
    if (!producer(uncast(initial), Op::EmptyTensorList) || !isOnlyPushed(loop, variable, tape.pushes) ||
        tape.pushes.empty() || !isOnlyPopped(loop.getResult(variable)))
      continue;
    if (tape.pushes.size() == 1 && tape.pushes[0]->getParentOp() == loop)
      tape.stepBytes = staticBytes(cast<spool::ListPushOp>(tape.pushes[0]).getItem());
    tapes.push_back(std::move(tape));
  }
  return tapes;
}

double mostTapeBytes(scf::WhileOp loop) {
  SmallVector<LoopTape> tapes = tapesOf(loop);
  if (tapes.empty())
    return 0;
  double steps = INFINITY, bytes = 0;
  for (Value bound : stepLimits(loop))
    if (std::optional<Integers> count = constantIntegers(bound))
      steps = std::min<double>(steps, count->front());
  for (const LoopTape& tape : tapes)
    bytes += tape.stepBytes ? static_cast<double>(*tape.stepBytes + 1) : INFINITY;
  return steps > 0 ? steps * bytes : 0;
}

bool needsCheckpoints(scf::WhileOp loop) {
  int64_t limit = gradientMemoryOf(loop);
  return limit > 0 && mostTapeBytes(loop) > static_cast<double>(limit) / 32;
}

SmallVector<Value> keptValues(Operation* push) {
  SmallVector<Value> kept;
  collectKept(cast<spool::ListPushOp>(push).getItem(), kept);
  return kept;
}

bool isUnrepeatable(Operation* op) {
  // The runtime repeats the draws of an op that has a generator of its own.
  return runsOnHost(op) || (effectOf(op) != Effect::None && !op->hasAttr("seed2"));
}

} // namespace tensorspool
