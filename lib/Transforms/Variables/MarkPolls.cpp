// Most reads of variables move out of their loop, and MeetThreads.cpp renews them. Those of a loop that ends,
// prints or asserts by a variable, as `while not stop` does, stay where they are, and in their order.
//
// Weights are the exception, as they are packed once. So a read does not count if it matters only through a
// product with what the loop carries.

#include "Patterns.h"
#include "tensorspool/Analysis/Sharing.h"

namespace tensorspool {

using namespace mlir;

namespace {

bool readsVariable(Operation* op) {
  return effectOf(op) == Effect::ReadsState && llvm::any_of(op->getOperands(), isHandle);
}

/// An effect on the world alone, such as an assertion.
bool reports(Operation* op) {
  return effectOf(op) == Effect::ChangesState && op->getNumResults() == 0 &&
         llvm::none_of(op->getOperands(), isHandle);
}

Value selectorOf(Operation* op) {
  auto loop = dyn_cast<scf::WhileOp>(op);
  return loop ? loop.getConditionOp().getCondition() : op->getOperand(0);
}

/// The ops inside a loop that some values depend on, short of `barriers`.
DenseSet<Operation*> sourcesOf(SmallVector<Value> pending, scf::WhileOp loop,
                               const DenseSet<Operation*>& barriers) {
  DenseSet<Operation*> sources;
  DenseSet<Value> seen;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (loop.isDefinedOutsideOfLoop(value) || !seen.insert(value).second)
      continue;
    auto argument = dyn_cast<BlockArgument>(value);
    Operation* op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
    if (op->getNumRegions() == 0) {
      if (!barriers.contains(op) && sources.insert(op).second)
        llvm::append_range(pending, op->getOperands());
      continue;
    }
    unsigned index = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
    pending.push_back(selectorOf(op));
    pending.append(carriedInto(op, index));
  }
  return sources;
}

void markPollsOf(scf::WhileOp loop) {
  SmallVector<Operation*> reads = opsWhere(loop, readsVariable);
  if (reads.empty())
    return;

  auto mark = UnitAttr::get(loop.getContext());
  for (Operation* source : sourcesOf({selectorOf(loop)}, loop, {}))
    if (readsVariable(source))
      source->setAttr(kEndsLoop, mark);

  SmallVector<Value> watched{selectorOf(loop)}, factors;
  DenseSet<Operation*> varying, products;
  auto varies = [&](Value value) {
    return !loop.isDefinedOutsideOfLoop(value) &&
           (isa<BlockArgument>(value) || varying.contains(value.getDefiningOp()));
  };
  loop->walk([&](Operation* op) {
    bool takesVarying = llvm::any_of(op->getOperands(), varies);
    if (takesVarying || op->getNumRegions() > 0 || (effectOf(op) != Effect::None && !readsVariable(op)))
      varying.insert(op);
    if (takesVarying && is(op, Family::Product, Family::Network)) {
      products.insert(op);
      llvm::append_range(factors, op->getOperands());
    }
    if (reports(op)) {
      llvm::append_range(watched, op->getOperands());
      for (Operation* outer = op->getParentOp(); outer != loop; outer = outer->getParentOp())
        watched.push_back(selectorOf(outer));
    }
  });
  DenseSet<Operation*> polled = sourcesOf(std::move(watched), loop, products);
  if (llvm::none_of(reads, [&](Operation* read) { return polled.contains(read) || read->hasAttr(kPolls); }))
    return;
  // Whoever sets a flag may have set other variables first.
  DenseSet<Operation*> weights = sourcesOf(std::move(factors), loop, {});
  for (Operation* read : reads) {
    if (polled.contains(read))
      read->setAttr(kPolls, mark);
    if (polled.contains(read) || !weights.contains(read))
      read->setAttr(kEachStep, mark);
  }
}

} // namespace

void markPolls(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk(markPollsOf);
}

} // namespace tensorspool
