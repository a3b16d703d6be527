#pragma once

#include "Kernel.h"
#include "tensorspool/Cuda/Offload.h"

namespace tensorspool::cuda {

/// A kernel that is sure to compile, before the slow part of that.
class Draft {
public:
  /// `emit` writes the code of the kernel's function, and returns its constants. Throws Unimplemented where
  /// the code cannot run on a GPU.
  Draft(int teamSize, std::vector<Kernel::Operand> operands,
        llvm::function_ref<std::vector<runtime::Tensor>(Kernel&)> emit);
  ~Draft();

  const KernelImage& image() const { return kernel_->image; }
  KernelImage finish(const std::string& name, const Cache& cache);

private:
  struct Passes;

  llvm::LLVMContext context_;
  llvm::Module module_;
  std::unique_ptr<Passes> passes_;
  std::unique_ptr<Kernel> kernel_;
};

} // namespace tensorspool::cuda
