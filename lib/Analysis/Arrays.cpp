#include "tensorspool/Analysis/Arrays.h"

#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool {

using namespace mlir;

namespace {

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

      if (!is(user, Trait::UpdatesFirst) || use.getOperandNumber() != 0)
        continue;
      written = true;
      if (Operation* later = laterUse(version, user))
        array.copies.emplace_back(user, later);
    }
  }
  runtime::DType dtype =
      itemDType(creator) == runtime::DType::Invalid ? runtime::DType::Variant : itemDType(creator);
  Fact item = all.contents && all.contents->item.reached ? all.contents->item : Fact::unknown();
  array.elements = tf::tensorType(item.shape, tf::elementType(creator->getContext(), dtype));
  if (all.contents && all.contents->length >= 0)
    array.length = all.contents->length;
  bool isView = !written && is(creator, Op::TensorListFromTensor);
  array.storage = holdsObjects(dtype) || !item.shape.hasRank() ? "general" : isView ? "none" : "dense";
  return array;
}

} // namespace

llvm::SetVector<Value> versionsOf(Value array) {
  llvm::SetVector<Value> versions;
  versions.insert(array);
  for (size_t next = 0; next < versions.size(); ++next)
    for (OpOperand& use : versions[next].getUses()) {
      versions.insert_range(carriedTo(use));
      if (Operation* op = use.getOwner();
          isa<spool::CastOp>(op) || (is(op, Trait::UpdatesFirst) && use.getOperandNumber() == 0))
        versions.insert(op->getResult(0));
    }
  return versions;
}

SmallVector<ArrayUse> findArrays(func::FuncOp function) {
  SmallVector<Operation*> creators = opsIn(function, Trait::MakesCollection);
  if (creators.empty())
    return {};
  FactAnalysis facts(function);
  return llvm::map_to_vector(creators, [&](Operation* creator) { return follow(creator, facts); });
}

} // namespace tensorspool
