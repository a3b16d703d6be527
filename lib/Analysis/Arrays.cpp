#include "tensorspool/Analysis/Arrays.h"

#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;

namespace {

bool createsArray(Operation* op) {
  return llvm::is_contained({"EmptyTensorList", "TensorListReserve", "TensorListFromTensor",
                             "TensorListScatter", "TensorListScatterV2", "TensorListSplit", "TensorArrayV3"},
                            tfName(op));
}

/// The value that a use turns into: the next version, or the same one on the other side of a region's edge.
SmallVector<Value> successors(OpOperand& use) {
  Operation* op = use.getOwner();
  unsigned index = use.getOperandNumber();
  if (isa<spool::CastOp>(op) || (updatesFirstOperand(op) && index == 0))
    return {op->getResult(0)};
  if (isa<scf::YieldOp>(op))
    op = op->getParentOp();
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getBeforeArguments()[index], loop.getAfterArguments()[index], loop.getResult(index)};
  return op->getNumRegions() > 0 ? SmallVector<Value>{op->getResult(index)} : SmallVector<Value>();
}

/// An op that needs the value after `update` has run, which is the update itself if a loop repeats it.
Operation* laterUse(Value value, Operation* update) {
  for (Operation* at = update;; at = at->getParentOp()) {
    for (Operation* user : value.getUsers())
      if (Operation* here = at->getBlock()->findAncestorOpInBlock(*user); here && at->isBeforeInBlock(here))
        return user;
    if (at->getBlock() == value.getParentBlock())
      return nullptr;
    if (isa<scf::WhileOp>(at->getParentOp()))
      return update;
  }
}

ArrayUse follow(Operation* creator, const FactAnalysis& facts) {
  ArrayUse array{.creator = creator};
  Fact all;
  bool written = false;
  for (Value version : versionsOf(creator->getResult(0))) {
    all = all.join(facts[version]);
    for (OpOperand& use : version.getUses()) {
      Operation* user = use.getOwner();

      if (!updatesFirstOperand(user) || use.getOperandNumber() != 0)
        continue;
      written = true;
      if (Operation* later = laterUse(version, user))
        array.copies.emplace_back(user, later);
    }
  }
  auto declared =
      creator->getAttrOfType<TypeAttr>(tfName(creator) == "TensorArrayV3" ? "dtype" : "element_dtype");
  runtime::DType dtype = declared ? tf::dtypeOf(declared.getValue()) : runtime::DType::Variant;
  Fact item = all.contents && all.contents->item.reached ? all.contents->item : Fact::unknown();
  array.elements = tf::tensorType(item.shape, tf::elementType(creator->getContext(), dtype));
  if (all.contents && all.contents->length >= 0)
    array.length = all.contents->length;
  bool isView = !written && tfName(creator) == "TensorListFromTensor";
  array.storage = holdsObjects(dtype) || !item.shape.hasRank() ? "general" : isView ? "none" : "dense";
  return array;
}

} // namespace

llvm::SetVector<Value> versionsOf(Value array) {
  llvm::SetVector<Value> versions;
  versions.insert(array);
  for (size_t next = 0; next < versions.size(); ++next)
    for (OpOperand& use : versions[next].getUses())
      versions.insert_range(successors(use));
  return versions;
}

SmallVector<ArrayUse> findArrays(func::FuncOp function) {
  SmallVector<Operation*> creators;
  function.walk([&](Operation* op) {
    if (createsArray(op) && op->getNumResults() > 0)
      creators.push_back(op);
  });
  if (creators.empty())
    return {};
  FactAnalysis facts(function);
  return llvm::map_to_vector(creators, [&](Operation* creator) { return follow(creator, facts); });
}

} // namespace tensorspool
