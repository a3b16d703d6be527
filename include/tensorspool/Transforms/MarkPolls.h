#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

/// Unit attributes of ops that read a variable. A loop may be waiting for this read to change.
inline constexpr llvm::StringLiteral kPolls = "_polls";
/// The read has to be made at each step, as another thread's update may matter.
inline constexpr llvm::StringLiteral kEachStep = "_each_step";

/// Finds the reads of variables through which another thread can end a loop.
void markPolls(mlir::func::FuncOp function);

} // namespace tensorspool
