#include "Patterns.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// How far back to look for the ops that compute a read's index.
constexpr int kDeepestIndex = 6;

/// Collects the op and what it needs, in order, unless one of them must stay after the update.
bool collect(Operation* op, Operation* update, int depth, llvm::SetVector<Operation*>& moved) {
  if (!op || op->getBlock() != update->getBlock() || op->isBeforeInBlock(update) || moved.contains(op))
    return true;
  if (op == update || depth == 0 || tfName(op).empty() || effectOf(op) != Effect::None ||
      is(op, Trait::UpdatesFirst))
    return false;
  for (Value operand : op->getOperands())
    if (!collect(operand.getDefiningOp(), update, depth - 1, moved))
      return false;
  moved.insert(op);
  return true;
}

void moveReadsAhead(Value old, Operation* update) {
  for (Operation* reader : llvm::to_vector(old.getUsers())) {
    llvm::SetVector<Operation*> moved;
    if (collect(reader, update, kDeepestIndex, moved))
      for (Operation* op : moved)
        op->moveBefore(update);
  }
}

} // namespace

void readBeforeUpdating(func::FuncOp function) {
  WithoutCasts plain(function);
  SmallVector<std::pair<Value, Operation*>> updates;
  function.walk([&](Operation* op) {
    if (is(op, Trait::UpdatesFirst) && op->getNumOperands() > 0) {
      Value old = op->getOperand(0);
      for (Operation* at = op;; at = at->getParentOp()) {
        updates.emplace_back(old, at);
        if (at->getBlock() == old.getParentBlock())
          break;
      }
    } else if (isa<scf::WhileOp>(op)) {
      for (Value initial : op->getOperands())
        if (dtypeOf(initial) == runtime::DType::Variant)
          updates.emplace_back(initial, op);
    }
  });
  for (auto [old, update] : updates)
    moveReadsAhead(old, update);
}

} // namespace tensorspool
