// TensorFlow's three decompositions of collections into buffers. The module must pass tf::verifyOpSyntax.
#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tensorspool::decompose {

/// An array becomes a local variable that holds a buffer, with one more for each source of gradients.
mlir::LogicalResult decomposeTensorArrays(mlir::ModuleOp module);
/// A list becomes a buffer and a size.
mlir::LogicalResult decomposeTensorLists(mlir::ModuleOp module);
/// A stack becomes two local variables, which hold a buffer and a size.
mlir::LogicalResult decomposeStacks(mlir::ModuleOp module);

} // namespace tensorspool::decompose
