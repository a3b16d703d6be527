// A second derivative gives each tape a gradient of its own, which is a tape again. Where a value was kept
// only for its shape, that tape holds nothing but zeros, as large as a whole array at each step. Here they
// are made where they are read, so that the tape goes and a sum can skip them.
#include "Patterns.h"
#include "SparseTerms.h"
#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// The values that the use passes its numbers on to.
SmallVector<Value> reachedBy(OpOperand& use) {
  Operation* op = use.getOwner();
  bool passes = is(op, Op::AddN) || storedOperand(op) == &use ||
                (use.getOperandNumber() == 0 && (storedOperand(op) || loadedResult(op)));
  return passes ? SmallVector<Value>(op->getResults()) : SmallVector<Value>(carriedTo(use));
}

/// All values but those that are zeros, or hold only zeros, whenever they are computed.
llvm::SetVector<Value> findNonZeros(func::FuncOp function) {
  llvm::SetVector<Value> found(llvm::from_range, function.getArguments());
  function.walk([&](Operation* op) {
    if (op->getNumRegions() > 0 || storedOperand(op) || loadedResult(op) ||
        is(op, Op::AddN, Op::OptionalNone))
      return;
    for (Value result : op->getResults())
      if (!isZeros(result) || is(op, Op::TensorListReserve))
        found.insert(result);
  });
  for (size_t next = 0; next < found.size(); ++next)
    for (OpOperand& use : found[next].getUses())
      found.insert_range(reachedBy(use));
  return found;
}

/// The gradient of a push names the shape of what was pushed.
Value shapeOfPopped(spool::ListPopOp pop) {
  Value shape = pop.getShape();
  std::optional<Integers> dims = constantIntegers(shape);
  bool isFull = dims ? shapeOf(shape).rank() == 1 && !llvm::is_contained(*dims, -1)
                     : producer(shape, Op::Shape) || loadedResult(shape.getDefiningOp());
  return isFull ? shape : Value();
}

} // namespace

void foldZeroTapes(func::FuncOp function) {
  WithoutCasts plain(function);
  llvm::SetVector<Value> nonZeros = findNonZeros(function);
  function.walk([&](Operation* op) {
    Value item = loadedResult(op);
    if (!item || nonZeros.contains(item) || is(op, Op::TensorListGetItem))
      return;
    TfBuilder builder(op);
    auto pop = dyn_cast<spool::ListPopOp>(op);
    Value shape = pop && !holdsObjects(dtypeOf(item)) ? shapeOfPopped(pop) : Value();
    if (shape)
      item.replaceAllUsesWith(makeZeros(builder, shape, item.getType()));
    else
      op->setAttr(kLoadsZeros, builder.getUnitAttr());
  });
}

} // namespace tensorspool
