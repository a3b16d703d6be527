#pragma once

#include "tensorspool/Native/Lanes.h"

#include <llvm/IR/ValueHandle.h>

namespace tensorspool::native {

/// The function of a ScalarTile, which lives as long as this does. It has no vectors and no switches, its
/// loops are in LLVM's simplified and closed form, and apart from intrinsics it calls only
/// `giveUpIf(condition)` and privateMemoryAt().
class OneStep {
public:
  explicit OneStep(const ScalarTile& tile);
  OneStep(const OneStep&) = delete;
  ~OneStep();

  /// Brings the function to that form, if it can.
  bool simplify();
  /// Spreads the private memory out for `width` tiles, whose elements then take turns: an access of n bytes
  /// in tile i belongs i * n bytes past its address. Fails if a block is read in pieces of several sizes.
  bool interleavePrivateMemory(int64_t width);

  /// The blocks on the stack, and of privateMemoryAt(), that the address may be in.
  llvm::SmallVector<const llvm::Value*, 2> privateBlocksAt(const llvm::Value* address) const;
  bool isOutput(const llvm::Value* address) const;
  bool givesUp(const llvm::Instruction& instruction) const;
  static bool isPrivateMemory(const llvm::Value* value);
  llvm::Argument* step() const { return function->getArg(2); }

  llvm::Function* function;

private:
  bool cutRuntimeCalls();

  llvm::Function* giveUpIf_;
  llvm::SmallVector<llvm::WeakVH> outputs_;
};

} // namespace tensorspool::native
