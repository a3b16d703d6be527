// Grappler merges a few ops into one that has a kernel for them all, such as `_FusedMatMul`. The compiler
// does its own fusion, and wants them apart.
#pragma once

#include "Graph.h"

#include <mlir/IR/Builders.h>

namespace tensorspool::importer {

/// Emits the ops that the node stands for, and returns the last. Null, with nothing emitted, for any other
/// node.
mlir::Operation* emitUnfused(mlir::OpBuilder& builder, mlir::Location location, const Node& node,
                             mlir::ValueRange operands);

} // namespace tensorspool::importer
