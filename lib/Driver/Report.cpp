#include "Report.h"

#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;

namespace {

bool runsOnHost(Operation* op) { return !tfName(op).empty() && tfName(op) != "Const" && !kernelFor(op); }

/// Follows a handle through loops, branches and the ops that merely hold it.
ArgumentUse useOf(Value argument) {
  if (dtypeOf(argument) != runtime::DType::Resource)
    return ArgumentUse::Value;
  if (cast<tf::ResourceType>(getElementTypeOrSelf(argument)).getSubtypes().empty())
    return ArgumentUse::HostHandle;
  ArgumentUse use = ArgumentUse::ReadVariable;
  llvm::SetVector<Value> holders;
  holders.insert(argument);
  for (size_t next = 0; next < holders.size(); ++next)
    for (OpOperand& operand : holders[next].getUses()) {
      Operation* user = operand.getOwner();
      if (isa<func::ReturnOp>(user) ? dtypeOf(operand.get()) == runtime::DType::Resource : runsOnHost(user))
        return ArgumentUse::HostHandle;
      if (effectOf(user) == Effect::ChangesState)
        use = ArgumentUse::WrittenVariable;
      if (isa<scf::YieldOp>(user))
        user = user->getParentOp();
      if (auto loop = dyn_cast<scf::WhileOp>(user))
        holders.insert_range(std::array<Value, 2>{loop.getBeforeArguments()[operand.getOperandNumber()],
                                                  loop.getAfterArguments()[operand.getOperandNumber()]});
      for (OpResult result : user->getResults())
        if (holdsObjects(dtypeOf(result)) && dtypeOf(result) != runtime::DType::String &&
            (user->getNumRegions() == 0 || result.getResultNumber() == operand.getOperandNumber()))
          holders.insert(result);
    }
  return use;
}

std::vector<runtime::TensorType> elementTypes(Type type) {
  std::vector<runtime::TensorType> types;
  while (auto list = dyn_cast<tf::VariantType>(getElementTypeOrSelf(type))) {
    if (list.getSubtypes().size() != 1)
      break;
    TensorType item = list.getSubtypes()[0];
    types.push_back({tf::dtypeOf(item), tf::shapeOf(item)});
    type = item;
  }
  return types;
}

} // namespace

void describe(func::FuncOp function, CompileReport& report) {
  for (Value argument : function.getArguments())
    report.arguments.push_back(useOf(argument));
  for (Value result : function.front().getTerminator()->getOperands())
    report.resultElements.push_back(elementTypes(result.getType()));
  function.walk([&](Operation* op) {
    if (runsOnHost(op))
      report.hostOps.push_back(tf::siteOf(op).origin);
  });
  for (const ArrayUse& array : findArrays(function)) {
    ArrayReport& entry = report.arrays.emplace_back(
        tf::originOf(array.creator->getLoc()),
        runtime::TensorType{tf::dtypeOf(array.elements), tf::shapeOf(array.elements)}, array.storage.str(),
        array.length);
    for (auto [update, laterUse] : array.copies)
      entry.copies.emplace_back(tf::originOf(update->getLoc()), tf::originOf(laterUse->getLoc()));
  }
}

} // namespace tensorspool
