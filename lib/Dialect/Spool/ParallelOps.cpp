#include "tensorspool/Dialect/Spool/ParallelOps.h"

#include <mlir/IR/TypeUtilities.h>

#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/ParallelOps.cpp.inc"

namespace tensorspool::spool {

using namespace mlir;

namespace {

/// `skipped` is how many axes the buffer has in front of an item's.
LogicalResult verifyItem(Operation* op, RankedTensorType buffer, RankedTensorType item, int skipped) {
  if (buffer.getRank() < skipped || buffer.getElementType() != item.getElementType() ||
      failed(verifyCompatibleShape(buffer.getShape().drop_front(skipped), item.getShape())))
    return op->emitOpError() << "cannot find an item of " << item << " in " << buffer;
  return success();
}

} // namespace

LogicalResult ParallelOp::verify() {
  if (getBody()->getNumArguments() != 1 + getOutputs().size() || getFilled().size() != getOutputs().size())
    return emitOpError() << "needs an argument and a result for each of its " << getOutputs().size()
                         << " outputs";
  size_t lists = 0;
  for (auto [output, inside, filled] :
       llvm::zip(getOutputs(), getBody()->getArguments().drop_front(), getFilled())) {
    if (inside.getType() != output.getType() || filled.getType() != output.getType())
      return emitOpError() << "must keep the type " << output.getType() << " of an output";
    lists += !output.getDefiningOp<BufferOp>();
  }
  if (lists > 0 && (!getRaises() || getLanes() > 0))
    return emitOpError("needs new buffers as outputs, unless it raises and has no lanes");
  auto end = getBody()->empty() ? YieldOp() : dyn_cast<YieldOp>(getBody()->back());
  if (!end || end.getLists().size() != lists)
    return emitOpError("must yield each of its lists");
  return success();
}

LogicalResult BufferOp::verify() {
  if (getType().getNumDynamicDims() != getSizes().size())
    return emitOpError() << "needs " << getType().getNumDynamicDims() << " sizes for " << getType();
  return success();
}

LogicalResult CutOp::verify() {
  RankedTensorType whole = getWhole().getType();
  if (whole.getRank() != getType().getRank() || std::cmp_greater_equal(getAxis(), whole.getRank()))
    return emitOpError() << "cannot cut " << getType() << " out of axis " << getAxis() << " of " << whole;
  SmallVector<int64_t> dims(whole.getShape());
  dims[getAxis()] = ShapedType::kDynamic;
  return verifyItem(*this, whole.clone(dims), getType(), 0);
}

LogicalResult StoreOp::verify() {
  return verifyItem(*this, getBuffer().getType(), getItem().getType(), getIndex() ? 1 : 0);
}

LogicalResult LoadOp::verify() { return verifyItem(*this, getBuffer().getType(), getType(), 1); }

} // namespace tensorspool::spool
