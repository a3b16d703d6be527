// What the three passes demand of a program before they give it buffers. Each failure is reported on the op.
#pragma once

#include "tensorspool/Decompose/BufferBuilder.h"
#include "tensorspool/Dialect/TF/RuntimeValues.h"

namespace tensorspool::decompose {

/// The type of a buffer for elements of a static shape, with a constant capacity.
mlir::FailureOr<mlir::RankedTensorType> checkedBufferType(mlir::Operation* op, mlir::TensorType element,
                                                          mlir::Value capacity);
/// Whether a value of this type can be one of that type.
mlir::LogicalResult checkFits(mlir::Operation* op, mlir::Type type, mlir::Type expected);
/// For one index, rank is 0.
mlir::LogicalResult checkIndices(mlir::Operation* op, mlir::Value indices, int64_t rank);

/// Merges what the uses of a collection say about the shape of its elements.
class ElementShape {
public:
  /// A shape that conflicts with the earlier ones is left for checkFits to report.
  void learn(llvm::ArrayRef<int64_t> shape);
  void learn(mlir::TensorType element);
  void learnFromRows(mlir::TensorType rows);
  /// From a tf::ShapeAttr; anything else says nothing.
  void learn(mlir::Attribute shape);
  /// Null unless every dimension is known.
  mlir::RankedTensorType type(mlir::Type dtype) const;

private:
  std::optional<llvm::SmallVector<int64_t>> shape_;
};

inline mlir::TensorType subtypeOf(mlir::Value handle) { return tf::heldType(handle.getType()); }

} // namespace tensorspool::decompose
