// How a program meets the other threads of its process.
#pragma once

#include <mlir/IR/Operation.h>

namespace tensorspool {

/// What markPolls() says of the reads of variables, as unit attributes. A loop may be waiting for this one.
inline constexpr llvm::StringLiteral kPolls = "_polls";
/// The read has to be made at each step, as another thread's update may matter.
inline constexpr llvm::StringLiteral kEachStep = "_each_step";
/// When a loop ends depends on this one, if only as on a weight.
inline constexpr llvm::StringLiteral kEndsLoop = "_ends_loop";
/// Of a read that stands before its loop: how many loops it has left. In these it may be made again.
inline constexpr llvm::StringLiteral kLoopsLeft = "_loops_left";

/// Whether the op may need another of TensorFlow's ops to run first, or may run some itself.
bool mayWait(mlir::Operation* op);

} // namespace tensorspool
