#include "tensorspool/Analysis/Demands.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool {

using namespace mlir;

OpOperand* storedOperand(Operation* op) {
  bool stores = is(op, Trait::Stores) && (is(op, Family::List) || op->getNumOperands() == 1);
  return stores ? &op->getOpOperands().back() : nullptr;
}

Value loadedResult(Operation* op) {
  bool loads = is(op, Trait::Loads) && (is(op, Family::List) || op->getNumResults() == 1);
  return loads ? op->getResults().back() : Value();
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
  if (SmallVector<Value, 3> carried = carriedTo(use); !carried.empty())
    return (*this)[carried.front()];
  if (is(op, Trait::IgnoresItems))
    return 0;
  if (OpOperand* stored = storedOperand(op))
    return stored == &use ? (*this)[op->getResult(0)] >> 1 : (*this)[op->getResult(0)];
  if (Value item = loadedResult(op)) {
    // What is too deep to have a bit of its own shares the sign, which a shift to the right spreads.
    Demand inner = (*this)[item];
    Demand read = inner < 0 ? kWholeDemand : static_cast<Demand>(static_cast<uint32_t>(inner) << 1 | 1);
    return op->getNumResults() > 1 ? read | (*this)[op->getResult(0)] : read;
  }
  if (isa<spool::CastOp>(op) || is(op, Op::TensorListResize))
    return (*this)[op->getResult(0)];
  return kWholeDemand;
}

} // namespace tensorspool
