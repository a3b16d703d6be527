#include "tensorspool/Analysis/Demands.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;

OpOperand* storedOperand(Operation* op) {
  StringRef name = tfName(op);
  unsigned count = name == "TensorListSetItem"    ? 3
                   : name == "TensorListPushBack" ? 2
                   : name == "OptionalFromValue"  ? 1
                                                  : 0;
  return count > 0 && op->getNumOperands() == count && op->getNumResults() == 1 ? &op->getOpOperand(count - 1)
                                                                                : nullptr;
}

Value loadedResult(Operation* op) {
  StringRef name = tfName(op);
  unsigned count = name == "TensorListPopBack"                                 ? 2
                   : name == "TensorListGetItem" || name == "OptionalGetValue" ? 1
                                                                               : 0;
  return count > 0 && op->getNumResults() == count ? op->getResult(count - 1) : Value();
}

Demands::Demands(func::FuncOp function) {
  SmallVector<OpOperand*> uses;
  function.walk<WalkOrder::PreOrder>([&](Operation* op) {
    for (OpOperand& use : op->getOpOperands())
      if (dtypeOf(use.get()) == runtime::DType::Variant)
        uses.push_back(&use);
  });
  for (bool changed = true; changed;) {
    changed = false;
    for (OpOperand* use : llvm::reverse(uses)) {
      Demand wider = (*this)[use->get()] | ofUse(*use);
      changed |= std::exchange(demands_[use->get()], wider) != wider;
    }
  }
}

Demand Demands::ofUse(OpOperand& use) const {
  Operation* op = use.getOwner();
  unsigned index = use.getOperandNumber();
  if (isa<func::ReturnOp>(op)) {
    auto given = op->getParentOp()->getAttrOfType<DenseI32ArrayAttr>(kResultDemands);
    return given && index < given.size() ? given[index] : kWholeDemand;
  }
  if (auto condition = dyn_cast<scf::ConditionOp>(op)) {
    scf::WhileOp loop = condition.getParentOp();
    return (*this)[loop.getAfterArguments()[index - 1]] | (*this)[loop.getResult(index - 1)];
  }
  if (isa<scf::YieldOp>(op))
    op = op->getParentOp();
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return (*this)[loop.getBeforeArguments()[index]];
  if (op->getNumRegions() > 0)
    return (*this)[op->getResult(index)];

  StringRef name = tfName(op);
  if (llvm::is_contained({"TensorListLength", "TensorListElementShape", "OptionalHasValue", "ZerosLike"},
                         name))
    return 0;
  if (OpOperand* stored = storedOperand(op))
    return stored == &use ? (*this)[op->getResult(0)] >> 1 : (*this)[op->getResult(0)];
  if (Value item = loadedResult(op)) {
    // What is too deep to have a bit of its own shares the sign, which a shift to the right spreads.
    Demand inner = (*this)[item];
    Demand read = inner < 0 ? kWholeDemand : static_cast<Demand>(static_cast<uint32_t>(inner) << 1 | 1);
    return op->getNumResults() > 1 ? read | (*this)[op->getResult(0)] : read;
  }
  if (isa<spool::CastOp>(op) || name == "TensorListResize")
    return (*this)[op->getResult(0)];
  return kWholeDemand;
}

} // namespace tensorspool
