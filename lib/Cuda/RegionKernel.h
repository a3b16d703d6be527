#pragma once

#include "Kernel/Draft.h"
#include "tensorspool/Cuda/CudaOps.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool::cuda {

/// A region that is sure to become a kernel.
class RegionKernel {
public:
  /// What a tile is. That and the sizes of its tensors decide how many threads it gets.
  enum class Tile { Row, Step, WholeLoop, Ops };

  /// Changes nothing. Throws Unimplemented, with the reason, if the region has no form for a GPU.
  RegionKernel(spool::ParallelOp region, Tile tile, int64_t rows = 1);

  /// The ops outside the region that the kernel does too.
  llvm::ArrayRef<mlir::Operation*> views() const { return views_.getArrayRef(); }
  /// For `explain`.
  std::string description() const;
  /// Replaces the region by a launch of the kernel with that number.
  CompiledKernel launch(int64_t number, const Cache& cache);

private:
  spool::ParallelOp region_;
  Tile tile_;
  int64_t rows_;
  /// Of the values that the region reads. Others may have taken their places by the time of launch().
  llvm::SmallVector<mlir::OpOperand*> inputs_;
  llvm::SetVector<mlir::Operation*> views_;
  std::unique_ptr<Draft> draft_;
};

/// Or KernelImage::kWholeGrid. Throws Unimplemented for a whole loop that is too small for a GPU.
int teamSizeFor(spool::ParallelOp region, RegionKernel::Tile tile);
/// Whether the op only shows its operands in another way. A kernel that reads its result does the op itself.
bool isView(mlir::Operation* op);
/// Whether a launch's operand is one that the kernel reads from the GPU's memory.
bool isReadOnGpu(mlir::OpOperand& operand, const CompiledKernel& kernel);
/// "1,024 bytes"
std::string amountOf(mlir::ValueRange tensors);

/// Makes regions of the ops on large tensors that come before and after these, and returns those.
llvm::SmallVector<std::pair<mlir::Operation*, RegionKernel>, 0>
takeInNeighbours(mlir::func::FuncOp function, llvm::ArrayRef<mlir::Operation*> regions);

} // namespace tensorspool::cuda
