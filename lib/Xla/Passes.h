// The passes before and after the rewrite itself.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::xla {

/// Gives each op that has a seed of its own a number as its `_stream`, and returns a name for each.
std::vector<std::string> numberStreams(mlir::func::FuncOp function);

/// Adds the ops of Dialect/Spool/XlaMarkers.td to a lifted function, and a number to each op as its `_site`.
void addMarkers(mlir::func::FuncOp function);

/// Corrects ops for which XLA has other values than TensorFlow's kernel, mostly at NaN. Takes a rewritten
/// function, whose shapes are all static.
void amendOps(mlir::func::FuncOp function);

/// Keeps XLA from fusing or simplifying floating-point ops, and from adding up long sums one element after
/// another.
void keepRounding(mlir::func::FuncOp function);

/// Moves a loop's writes to where XLA makes them without a copy. Leaves the old ones, unused.
void writeInPlace(mlir::func::FuncOp function);

} // namespace tensorspool::xla
