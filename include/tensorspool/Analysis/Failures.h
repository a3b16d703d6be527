// Which ops can raise an error, and which of those TensorFlow runs though nothing reads their results.
#pragma once

#include "tensorspool/runtime/Shape.h"

#include <mlir/IR/Operation.h>

namespace tensorspool {

/// A unit attribute. TensorFlow runs this op and all that it depends on, so their errors count.
inline constexpr llvm::StringLiteral kChecked = "_checked";

/// Whether the op is sure to succeed, given the types of its operands and the values of its constants.
bool cannotFail(mlir::Operation* op);
/// Whether TensorFlow made the op for a gradient, which fails only where the function itself has.
bool belongsToGradient(mlir::Operation* op);
/// Whether the op tests something about the user's values that may not hold.
bool makesCheck(mlir::Operation* op);

/// Whether an op's `element_shape` is proven to admit the rows of a tensor.
bool admitsRows(mlir::Value elementShape, const runtime::Shape& tensor);

} // namespace tensorspool
