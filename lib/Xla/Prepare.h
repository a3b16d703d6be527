// Adds the ops of Dialect/Spool/XlaMarkers.td, and gives every op a number as its `_site`.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::xla {

/// Gives each op that has a seed of its own a number as its `_stream`, and returns a name for each.
std::vector<std::string> numberStreams(mlir::func::FuncOp function);

/// Takes a lifted function.
void addMarkers(mlir::func::FuncOp function);

} // namespace tensorspool::xla
