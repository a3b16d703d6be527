#include "FunctionVersions.h"

using namespace mlir;

namespace tensorspool::decompose {
namespace {

/// SymbolTable's own search gives up at an unknown op with a region.
void forEachReference(Operation* root, function_ref<void(FlatSymbolRefAttr)> visit) {
  root->walk([&](Operation* op) { op->getAttrDictionary().walk(visit); });
}

} // namespace

SmallVector<func::FuncOp> FunctionVersions::roots() {
  if (auto main = symbols_.lookup<func::FuncOp>("main"))
    return {main};
  DenseSet<StringAttr> used;
  forEachReference(module_, [&](FlatSymbolRefAttr name) { used.insert(name.getAttr()); });
  return llvm::filter_to_vector(module_.getOps<func::FuncOp>(), [&](func::FuncOp function) {
    return !used.contains(function.getSymNameAttr());
  });
}

func::FuncOp FunctionVersions::clone(func::FuncOp original) {
  func::FuncOp copy = original.clone();
  copy.setSymName((original.getSymName() + suffix_).str());
  copy.setPrivate();
  symbols_.insert(copy);
  if (Versions& versions = of_[original]; !versions.first)
    versions.first = copy;
  return copy;
}

void FunctionVersions::finish(bool hideCallees) {
  DenseSet<Operation*> kept;
  SmallVector<Operation*> pending;
  auto keep = [&](Operation* op) {
    if (op && !of_.lookup(op).equivalent && kept.insert(op).second)
      pending.push_back(op);
  };
  for (Operation& op : *module_.getBody())
    if (Versions versions = of_.lookup(&op);
        !versions.first || (versions.called && cast<func::FuncOp>(op).isPublic()))
      keep(&op);
  while (!pending.empty())
    forEachReference(pending.pop_back_val(), [&](FlatSymbolRefAttr name) { keep(lookup(name)); });

  DenseMap<StringAttr, StringAttr> renamed;
  for (auto& [op, versions] : of_) {
    if (kept.contains(op))
      continue;
    auto original = cast<func::FuncOp>(op);
    func::FuncOp heir = versions.equivalent ? versions.equivalent : versions.first;
    renamed[heir.getSymNameAttr()] = original.getSymNameAttr();
    heir.setSymNameAttr(original.getSymNameAttr());
    if (!hideCallees || !versions.called)
      heir.setVisibility(original.getVisibility());
    heir->moveBefore(original);
    original.erase();
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr name) -> Attribute {
    StringAttr now = renamed.lookup(name.getAttr());
    return now ? FlatSymbolRefAttr::get(now) : name;
  });
  replacer.recursivelyReplaceElementsIn(module_);
}

} // namespace tensorspool::decompose
