#include "Patterns.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Sharing.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// Marks from the roots backwards, so that a cycle through a loop keeps nothing alive by itself.
class Needs {
public:
  explicit Needs(func::FuncOp function) {
    need(function.front().getTerminator());
    // To wait is an effect too.
    add(opsWhere(function,
                 [](Operation* op) { return effectOf(op) == Effect::ChangesState || op->hasAttr(kPolls); }));
  }

  void add(ArrayRef<Operation*> roots) {
    for (Operation* op : roots)
      need(op);
    while (!pending_.empty())
      follow(pending_.pop_back_val());
  }

  bool operator()(Operation* op) const { return ops_.contains(op); }
  bool operator()(Value value) const { return values_.contains(value); }

private:
  void need(Value value) {
    if (values_.insert(value).second)
      pending_.push_back(value);
  }

  void need(Operation* op) {
    if (isa<func::FuncOp>(op) || !ops_.insert(op).second)
      return;
    need(op->getParentOp());
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return need(loop.getConditionOp().getCondition());
    for (Value operand : op->getOperands())
      need(operand);
  }

  void follow(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      if (auto loop = dyn_cast<scf::WhileOp>(argument.getOwner()->getParentOp()))
        need(loop.getResult(argument.getArgNumber()));
      return;
    }
    Operation* op = value.getDefiningOp();
    need(op);
    for (Value source : carriedInto(op, cast<OpResult>(value).getResultNumber()))
      need(source);
  }

  DenseSet<Operation*> ops_;
  DenseSet<Value> values_;
  SmallVector<Value> pending_;
};

/// Adds the unneeded ops that TensorFlow would run and that may raise an error. Only those that nothing reads
/// stay marked, so that a rewrite can still replace the others.
void keepChecks(func::FuncOp function, Needs& needed) {
  auto marked = opsWhere(function, [&](Operation* op) { return op->removeAttr(kChecked) && !needed(op); });
  if (marked.empty())
    return;
  Needs run = needed;
  run.add(marked);
  auto checks = opsWhere(function, [&](Operation* op) { return run(op) && !needed(op) && makesCheck(op); });
  for (Operation* op : llvm::reverse(checks))
    if (!needed(op)) {
      op->setAttr(kChecked, UnitAttr::get(op->getContext()));
      needed.add(op);
    }
}

/// Takes the unneeded positions out of the operands and terminators of a loop or branch.
void dropUses(Operation* op, const llvm::BitVector& dead) {
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    op->eraseOperands(dead);
    for (int index = dead.find_last(); index >= 0; index = dead.find_prev(index))
      loop.getConditionOp().getArgsMutable().erase(index);
  }
  for (Region& region : op->getRegions())
    if (auto yield = dyn_cast<scf::YieldOp>(region.front().getTerminator()))
      yield->eraseOperands(dead);
}

void dropResults(Operation* op, const llvm::BitVector& dead) {
  if (isa<scf::WhileOp>(op))
    for (Region& region : op->getRegions())
      region.front().eraseArguments(dead);
  IRRewriter(op->getContext()).eraseOpResults(op, dead);
}

} // namespace

void removeDeadCode(func::FuncOp function) {
  WithoutCasts plain(function);
  Needs needed(function);
  keepChecks(function, needed);
  SmallVector<Operation*> unneeded;
  SmallVector<std::pair<Operation*, llvm::BitVector>> narrowed;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      return WalkResult::advance();
    if (!needed(op)) {
      unneeded.push_back(op);
      return WalkResult::skip();
    }
    llvm::BitVector dead;
    for (Value result : op->getResults())
      dead.push_back(!needed(result));
    if (op->getNumRegions() > 0 && dead.any())
      narrowed.emplace_back(op, std::move(dead));
    return WalkResult::advance();
  });
  for (auto& [op, dead] : narrowed)
    dropUses(op, dead);
  for (Operation* op : llvm::reverse(unneeded))
    op->erase();
  for (auto& [op, dead] : narrowed)
    dropResults(op, dead);
}

} // namespace tensorspool
