#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::xla {

/// Corrects ops for which XLA has other values than TensorFlow's kernel, mostly at NaN. Takes a rewritten
/// function, whose shapes are all static.
void amendOps(mlir::func::FuncOp function);

/// Keeps XLA from fusing or simplifying floating-point ops, and from adding up long sums one element after
/// another.
void keepRounding(mlir::func::FuncOp function);

} // namespace tensorspool::xla
