// A tape is a loop variable that starts as an empty list, that the steps only push to, and that is only
// popped afterwards. TensorFlow's gradient of a loop gets each step's values from such lists.
#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

/// An integer attribute on a function: the most bytes that a call keeps for its backward passes.
inline constexpr llvm::StringLiteral kGradientMemory = "spool.gradient_memory";

/// The limit of the function that is or holds the op; 0 if it has none.
int64_t gradientMemoryOf(mlir::Operation* op);

struct LoopTape {
  unsigned variable;
  /// Those in inner loops too.
  llvm::SmallVector<mlir::Operation*, 1> pushes;
  /// What one step adds, where that is static.
  std::optional<int64_t> stepBytes;
};

llvm::SmallVector<LoopTape> tapesOf(mlir::scf::WhileOp loop);

/// The bytes of a tensor of numbers whose shape is static.
std::optional<int64_t> staticBytes(mlir::Value value);

/// Infinite where the steps or their items have no static bound, and 0 without tapes.
double mostTapeBytes(mlir::scf::WhileOp loop);

/// Whether a loop's tapes may be so long that they need checkpoints, under its function's limit.
bool needsCheckpoints(mlir::scf::WhileOp loop);

/// The values that a push keeps, seen through the branches and optionals that bring them to it.
llvm::SmallVector<mlir::Value> keptValues(mlir::Operation* push);

/// Whether a step that runs again must not run this op again. Its results are kept instead.
bool isUnrepeatable(mlir::Operation* op);

} // namespace tensorspool
