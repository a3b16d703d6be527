// A launch is followed by a branch, whose second side does the kernel's work on the CPU if the kernel gave
// up. These keep the CPU from asking for tensors at any other time.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::cuda {

/// The block that runs if a launch has failed, where the op is the branch after one. Otherwise null.
mlir::Block* fallbackOf(mlir::Operation* op);
bool isInFallback(mlir::Operation* op);

/// Takes a list's rows or length from the tensor that it was made of, as `tf.map_fn`'s inputs and outputs
/// are.
void bypassLists(mlir::func::FuncOp function);
/// Moves there the ops that only a fallback needs, if they cannot fail or the kernel has `repeated` them.
void sinkIntoFallbacks(mlir::func::FuncOp function, const llvm::DenseSet<mlir::Operation*>& repeated);
/// Ends each such block with a `cuda.fell_short`.
void markFallbacks(mlir::func::FuncOp function);

} // namespace tensorspool::cuda
