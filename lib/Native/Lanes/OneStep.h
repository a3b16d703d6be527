#pragma once

#include "tensorspool/Native/Lanes.h"

#include <llvm/IR/ValueHandle.h>

namespace tensorspool::native {

/// A copy of a loop's step as a function of (frame, record, i32 step), which lives as long as this does. It
/// has no vectors and no switches, its loops are in LLVM's simplified and closed form, and its one call,
/// apart from intrinsics, is `giveUpIf(condition)`.
class OneStep {
public:
  explicit OneStep(const StepLoop& loop);
  OneStep(const OneStep&) = delete;
  ~OneStep();

  /// Brings the function to that form, if it can.
  bool simplify();
  /// Whether no other step reads or writes what lies there.
  bool owns(const llvm::Value* address) const;
  bool givesUp(const llvm::Instruction& instruction) const;
  llvm::Argument* step() const { return function->getArg(2); }

  llvm::Function* function;
  /// Of the step as it was written, with its own vectors.
  double scalarCost = 0;

private:
  bool cutRuntimeCalls();

  llvm::Function* giveUpIf_;
  llvm::SmallVector<llvm::WeakVH> rows_;
};

/// A guess at how often a block at this depth of loops runs.
inline double visitsAt(unsigned depth) { return 1 << 3 * std::min(depth, 4U); }

} // namespace tensorspool::native
