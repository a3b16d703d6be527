#pragma once

#include "OneStep.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

namespace tensorspool::native {

/// What can differ between neighbouring steps that run side by side. A value *varies* unless it is the same
/// in all the lanes that compute it at one time. A block is *partial* unless all lanes reach it together or
/// none does.
class Divergence {
public:
  explicit Divergence(const OneStep& step);

  bool varies(const llvm::Value* value) const { return varying_.contains(value); }
  /// How much an integer or an address grows from each lane to the next, if that is known. 0 if it does not
  /// vary.
  std::optional<int64_t> strideOf(const llvm::Value* value) const;
  /// Whether a load or a store is of private memory whose contents vary. Each lane then has its own element
  /// there.
  bool isInterleaved(const llvm::Instruction& access) const;
  bool isPartial(const llvm::BasicBlock* block) const { return partial_.contains(block); }
  /// Whether only some lanes may take an edge out of the block.
  bool leavesPartly(const llvm::BasicBlock* block) const {
    return isPartial(block) || varies(block->getTerminator());
  }
  /// A later block that the lanes of this one all reach, and no others, before any of them leaves or repeats
  /// the loop around both. Null if there is none.
  const llvm::BasicBlock* reunionOf(const llvm::BasicBlock* block) const { return reunions_.lookup(block); }
  bool isReunion(const llvm::BasicBlock* block) const { return reunited_.contains(block); }

  /// Each comes after those that lead to it, but for the back edges of loops.
  llvm::SmallVector<llvm::BasicBlock*> blocks;
  llvm::LoopInfo loops;

private:
  bool isVarying(const llvm::Instruction& instruction) const;
  void markPartial(const llvm::BasicBlock* fork, const llvm::BasicBlock* join);
  bool reunites(const llvm::BasicBlock* fork, const llvm::BasicBlock* join) const;
  std::optional<int64_t> findStride(const llvm::Instruction& instruction) const;

  const OneStep& step_;
  llvm::DenseSet<const llvm::Value*> varying_, varyingBlocks_;
  llvm::DenseMap<const llvm::Value*, int64_t> strides_;
  llvm::DenseSet<const llvm::BasicBlock*> partial_, reunited_;
  llvm::DenseMap<const llvm::BasicBlock*, const llvm::BasicBlock*> reunions_;
};

} // namespace tensorspool::native
