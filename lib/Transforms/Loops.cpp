#include "tensorspool/Transforms/Loops.h"

#include "tensorspool/Analysis/Counters.h"
#include "tensorspool/Analysis/Ops.h"

namespace tensorspool {

using namespace mlir;

Operation* withResult(Operation* op, Type type) {
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), op->getResultTypes(),
                       op->getAttrDictionary().getValue());
  state.addTypes(type);
  for (Region& region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation* wider = OpBuilder(op).create(state);
  op->replaceAllUsesWith(wider->getResults().drop_back());
  op->erase();
  return wider;
}

scf::WhileOp withVariable(scf::WhileOp loop, Type type) {
  loop.getConditionOp().getArgsMutable().append(loop.getBeforeBody()->addArgument(type, loop.getLoc()));
  loop.getAfterBody()->addArgument(type, loop.getLoc());
  return cast<scf::WhileOp>(withResult(loop, type));
}

Operation* writeOfOwnSlot(scf::WhileOp loop, unsigned variable) {
  Value before = loop.getAfterArguments()[variable], after = loop.getYieldOp().getOperand(variable);
  Operation *reserve = producer(loop.getInits()[variable], "TensorListReserve"),
            *write = producer(after, "TensorListSetItem");
  if (!reserve || !write || reserve->getOperand(1) != stepCount(loop) || write->getOperand(0) != before ||
      !before.hasOneUse() || !after.hasOneUse() || !loop.getBeforeArguments()[variable].hasOneUse())
    return nullptr;
  auto step = dyn_cast<BlockArgument>(write->getOperand(1));
  runtime::DType dtype = dtypeOf(write->getOperand(2));
  auto declared = reserve->getAttrOfType<TypeAttr>("element_dtype");
  bool fits = step && step.getOwner() == loop.getAfterBody() && countsSteps(loop, step.getArgNumber()) &&
              !holdsObjects(dtype) && declared && tf::dtypeOf(declared.getValue()) == dtype;
  return fits ? write : nullptr;
}

} // namespace tensorspool
