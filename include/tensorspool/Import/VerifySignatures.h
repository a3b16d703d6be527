#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tensorspool {

/// Checks of a module that was read from text what importGraph() makes sure of: each of TensorFlow's ops has
/// the operands and results of its signature, and each constant the type of its value.
mlir::LogicalResult verifySignatures(mlir::ModuleOp module);

} // namespace tensorspool
