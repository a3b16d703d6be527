#include "Patterns.h"
#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Hints.h"

namespace tensorspool {

using namespace mlir;

namespace {

void apply(Value value, const Fact& fact, OpBuilder& constants) {
  if (!isa<TensorType>(value.getType()) || constantOf(value) || dtypeOf(value) == runtime::DType::Invalid)
    return;
  value.setType(typeFor(value.getContext(), fact, dtypeOf(value)));
  if (!fact.constant.hasValue() || value.use_empty())
    return;
  // Knowing the shape of a read does not prove that the read succeeds.
  if (Operation* op = value.getDefiningOp();
      !tfName(op).empty() && !belongsToGradient(op) && !llvm::all_of(op->getOperands(), constantOf))
    op->setAttr(kChecked, constants.getUnitAttr());
  value.replaceUsesWithIf(createConstant(constants, value.getLoc(), fact.constant),
                          [](OpOperand& use) { return !isa<scf::ConditionOp>(use.getOwner()); });
}

void replaceWithBranch(scf::IfOp op, Block* taken) {
  op.replaceAllUsesWith(taken->getTerminator()->getOperands());
  taken->getTerminator()->erase();
  op->getBlock()->getOperations().splice(op->getIterator(), taken->getOperations());
  op.erase();
}

} // namespace

void inferShapes(func::FuncOp function) {
  WithoutCasts plain(function);
  FactAnalysis facts(function);
  doubtHints(function->getParentOp(), Doubted::None);
  SmallVector<std::pair<scf::IfOp, Block*>> decided;
  function.walk([&](scf::IfOp op) {
    const runtime::Tensor& condition = facts[op.getCondition()].constant;
    if (condition.dtype() == runtime::DType::Bool && condition.rank() == 0 && op.elseBlock())
      decided.emplace_back(op, *condition.data<bool>() ? op.thenBlock() : op.elseBlock());
  });
  SmallVector<Value> values;
  function.walk([&](Operation* op) {
    llvm::append_range(values, op->getResults());
    if (isa<scf::WhileOp>(op))
      for (Region& region : op->getRegions())
        llvm::append_range(values, region.getArguments());
  });
  auto constants = OpBuilder::atBlockBegin(&function.front());
  for (Value value : values)
    apply(value, facts[value], constants);
  for (auto [op, taken] : decided)
    replaceWithBranch(op, taken);
}

} // namespace tensorspool
