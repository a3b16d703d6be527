// What a lifted function needs before the rewrite.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::xla {

/// Gives each op that has a seed of its own a number as its `_stream`, and returns a name for each.
std::vector<std::string> numberStreams(mlir::func::FuncOp function);

/// Adds the ops of Dialect/Spool/XlaMarkers.td to a lifted function, and a number to each op as its `_site`.
void addMarkers(mlir::func::FuncOp function);

} // namespace tensorspool::xla
