// What can be told about a TensorFlow op from the op alone.
#pragma once

#include "tensorspool/Dialect/TF/RuntimeValues.h"

#include <mlir/IR/Builders.h>

namespace tensorspool {

using Integers = llvm::SmallVector<int64_t, 4>;

/// "MatMul"; empty for null, and for an op of another dialect.
llvm::StringRef tfName(mlir::Operation* op);
/// The op that computes the value, if it is the TensorFlow op of that name.
mlir::Operation* producer(mlir::Value value, llvm::StringRef name);
mlir::Operation* createTf(mlir::OpBuilder& builder, mlir::Location location, llvm::StringRef name,
                          mlir::TypeRange results, mlir::ValueRange operands,
                          llvm::ArrayRef<mlir::NamedAttribute> attributes = {});
mlir::Value createConstant(mlir::OpBuilder& builder, mlir::Location location, const runtime::Tensor& value);

bool boolAttribute(mlir::Operation* op, llvm::StringRef name, bool otherwise = false);
int64_t intAttribute(mlir::Operation* op, llvm::StringRef name, int64_t otherwise = 0);
llvm::StringRef stringAttribute(mlir::Operation* op, llvm::StringRef name);
Integers intsAttribute(mlir::Operation* op, llvm::StringRef name);

inline runtime::Shape shapeOf(mlir::Value value) {
  return tf::shapeOf(mlir::cast<mlir::TensorType>(value.getType()));
}
inline runtime::DType dtypeOf(mlir::Value value) { return tf::dtypeOf(value.getType()); }
/// What the type of a list says of its elements; null where it says nothing.
mlir::TensorType elementsOf(mlir::Value list);
/// Null unless the value is a constant.
mlir::DenseElementsAttr constantOf(mlir::Value value);
std::optional<Integers> constantIntegers(mlir::Value value);
/// Counted from 0. Nothing if it is out of range.
std::optional<int> normalAxis(int64_t axis, int rank);

/// Null unless the runtime has a kernel that covers this op.
const runtime::Kernel* kernelFor(mlir::Operation* op);

enum class Effect {
  None,         ///< The results depend on the operands alone. The op may still fail.
  ReadsState,   ///< Keeps its place among ops that change state, but need not run if its results are unused.
  ChangesState, ///< Always runs.
};
/// Of the op itself, whatever its regions hold.
Effect effectOf(mlir::Operation* op);

/// Whether each element of the result depends on the same element of the broadcast operands.
bool isElementwise(llvm::StringRef name);
/// Whether the op returns a changed version of its first operand, in place if it holds the only reference.
bool updatesFirstOperand(mlir::Operation* op);

} // namespace tensorspool
