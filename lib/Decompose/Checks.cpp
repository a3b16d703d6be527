#include "Checks.h"

#include "tensorspool/Dialect/TF/TFDialect.h"

#include <llvm/Support/CheckedArithmetic.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace tensorspool::decompose {

FailureOr<RankedTensorType> checkedBufferType(Operation* op, TensorType element, Value capacity) {
  std::optional<int64_t> rows = constantInteger(capacity);
  if (!rows || *rows < 0)
    return op->emitOpError("unknown max element count");
  if (!isa<IntegerType, FloatType, ComplexType>(element.getElementType()))
    return op->emitOpError("cannot keep elements of ") << element.getElementType() << " in a buffer";
  RankedTensorType buffer = bufferOf(element, *rows);
  std::optional<int64_t> size = 1;
  for (int64_t dim : buffer.getShape())
    if (size = llvm::checkedMul(*size, std::max<int64_t>(dim, 1)); !size || !llvm::isInt<32>(dim))
      return op->emitOpError("needs a buffer that is too large: ") << buffer;
  return buffer;
}

LogicalResult checkFits(Operation* op, Type type, Type expected) {
  if (getElementTypeOrSelf(type) == getElementTypeOrSelf(expected) &&
      succeeded(verifyCompatibleShape(type, expected)))
    return success();
  return op->emitOpError("has a value of type ") << type << " where the buffer calls for " << expected;
}

LogicalResult checkIndices(Operation* op, Value indices, int64_t rank) {
  TensorType type = typeOf(indices);
  if (type.getElementType().isSignlessInteger(32) && (!type.hasRank() || type.getRank() == rank))
    return success();
  return op->emitOpError("expects ") << (rank ? "a vector" : "a scalar") << " of i32 to index with, but got "
                                     << type;
}

void ElementShape::learn(ArrayRef<int64_t> shape) {
  if (!shape_)
    shape_.emplace(shape.size(), ShapedType::kDynamic);
  if (shape_->size() == shape.size())
    for (auto [known, dim] : llvm::zip(*shape_, shape))
      if (ShapedType::isDynamic(known) && dim >= 0)
        known = dim;
}

void ElementShape::learn(TensorType element) {
  if (element && element.hasRank())
    learn(element.getShape());
}

void ElementShape::learnFromRows(TensorType rows) {
  if (rows.hasRank() && rows.getRank() > 0)
    learn(rows.getShape().drop_front());
}

void ElementShape::learn(Attribute shape) {
  if (auto known = dyn_cast_if_present<tf::ShapeAttr>(shape); known && !known.getUnranked())
    learn(known.getDims());
}

RankedTensorType ElementShape::type(Type dtype) const {
  bool known = shape_ && ShapedType::isStaticShape(*shape_) && dtype && TensorType::isValidElementType(dtype);
  return known ? RankedTensorType::get(*shape_, dtype) : nullptr;
}

} // namespace tensorspool::decompose
