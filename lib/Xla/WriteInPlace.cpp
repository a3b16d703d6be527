// XLA copies a whole buffer for a write in two cases, each of which makes n steps cost n * n.
//
// One branch writes, and another passes the buffer on. So a branch gives only what it would write:
//
//     x, at, did = if c then x, at, true else 0, 0, false
//     write(buffer, at, did ? x : buffer[at])
//
// Or a step reads the buffer, and XLA cannot tell that the read comes before the write, as in the gradient of
// any loop that fills an array. So the write waits for the start of the next step, where reads depend on it.
#include "Builder.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Xla/Passes.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// Steps back from what the region yields to what it was before its last small writes, which it collects.
Value beforeWrites(Region& region, unsigned result, SmallVectorImpl<Operation*>& writes) {
  Value value = region.front().getTerminator()->getOperand(result);
  while (Operation* write = producer(value, Op::XlaDynamicUpdateSlice)) {
    if (write->getParentRegion() != &region || !value.hasOneUse() ||
        4 * shapeOf(write->getOperand(1)).size() > shapeOf(value).size())
      break;
    writes.insert(writes.begin(), write);
    value = write->getOperand(0);
  }
  return value;
}

Value put(Builder& b, Value buffer, Value part, Value at) {
  return b.value("XlaDynamicUpdateSlice", buffer.getType(), {buffer, part, at});
}

/// Gives the op a result that is `value` in the branch of `write`, and zeros in the others.
void bringOut(Operation*& op, Operation* write, Value value) {
  for (Region& branch : op->getRegions()) {
    Operation* yield = branch.front().getTerminator();
    bool isOwn = &branch == write->getParentRegion();
    yield->insertOperands(yield->getNumOperands(),
                          isOwn ? value : Builder(yield).zeros(cast<RankedTensorType>(value.getType())));
  }
  op = spool::withResult(op, value.getType());
}

void writeAfterBranches(Operation*& op, unsigned result) {
  SmallVector<Operation*> writes;
  auto buffers = llvm::map_to_vector(op->getRegions(),
                                     [&](Region& branch) { return beforeWrites(branch, result, writes); });
  if (writes.empty() || buffers.size() < 2 || !llvm::all_equal(buffers))
    return;
  Value buffer = buffers[0];
  Builder after(op->getNextNode());
  for (Operation* write : writes) {
    for (Value value : {write->getOperand(1), write->getOperand(2), Builder(write).valueOf(Bool(true))})
      bringOut(op, write, value);
    ValueRange added = op->getResults().take_back(3);
    Value update = added[0], at = added[1], did = added[2];
    after.setLoc(write->getLoc());
    Value part = after.choose({&after, did}, update, after.slice(buffer, at, dimsOf(update)));
    buffer = put(after, buffer, part, at);
  }
  op->getResult(result).replaceAllUsesWith(buffer);
}

/// Has the users of the buffer see it with a write that is pending in the last two of `variables`.
void applyPending(Builder& b, Value buffer, ValueRange variables) {
  Value written = put(b, buffer, variables.take_back(2)[0], variables.back());
  buffer.replaceAllUsesExcept(written, written.getDefiningOp());
}

void writeInNextStep(scf::WhileOp& loop, unsigned variable) {
  SmallVector<Operation*> writes;
  Value buffer = beforeWrites(loop.getAfter(), variable, writes);
  if (writes.empty() || buffer.hasOneUse() || !loop.getBeforeArguments()[variable].hasOneUse())
    return;
  loop.getYieldOp().setOperand(variable, buffer);
  // Each is put ahead of those before it, so the last comes first.
  for (Operation* write : llvm::reverse(writes)) {
    // The first step writes what is there.
    Builder b(loop);
    Value origin = b.zeros(cast<RankedTensorType>(write->getOperand(2).getType()));
    Value first[] = {b.slice(loop.getInits()[variable], origin, dimsOf(write->getOperand(1))), origin};
    for (auto [start, next] : llvm::zip(first, write->getOperands().drop_front())) {
      loop.getInitsMutable().append(start);
      loop.getYieldOp().getResultsMutable().append(next);
      loop = spool::withVariable(loop, next.getType());
    }
    b.setLoc(write->getLoc());
    b.setInsertionPointToStart(loop.getAfterBody());
    applyPending(b, loop.getAfterArguments()[variable], loop.getAfterArguments());
    b.setInsertionPointAfter(loop);
    applyPending(b, loop.getResult(variable), loop.getResults());
  }
}

} // namespace

void writeInPlace(func::FuncOp function) {
  // Inner ops first, so that their writes can go on out of the outer ones.
  function.walk([](Operation* op) {
    auto loop = dyn_cast<scf::WhileOp>(op);
    bool branches = isa<scf::IfOp, scf::IndexSwitchOp>(op) && op->getParentOfType<scf::WhileOp>();
    for (unsigned result = 0, count = op->getNumResults(); result < count; ++result)
      if (loop)
        writeInNextStep(loop, result);
      else if (branches)
        writeAfterBranches(op, result);
  });
}

} // namespace tensorspool::xla
