// Moves loops, and the ops around them, to an NVIDIA GPU. docs/gpu.md follows one loop all the way.
#pragma once

#include "tensorspool/Transforms/Parallelize.h"
#include "tensorspool/runtime/Program.h"
#include "tensorspool/runtime/cuda/Launch.h"

#include <llvm/IR/Module.h>

namespace tensorspool::cuda {

/// Gives what was made of the same module and `identity` before, or else calls `make`.
using Cache = std::function<std::string(const llvm::Module& module, const std::string& identity,
                                        llvm::function_ref<std::string()> make)>;

struct CompiledKernel {
  /// In an output's shape, the size that `spool.room` gives.
  static constexpr int64_t kRoom = -2;

  runtime::cuda::KernelImage image;
  /// Its operands are so many inputs, and then outputs of these shapes.
  int inputs;
  std::vector<runtime::Shape> outputs;
};

struct Offloaded {
  /// Of the loops that stay on the CPU: how they run there, and why they do.
  std::vector<LoopPlan> plans, refusals;
  /// Set unless each loop has a kernel with a team for each row. So does `cuda.fell_short`.
  std::shared_ptr<std::atomic<bool>> fallsShort = std::make_shared<std::atomic<bool>>(false);
  /// What runs on the GPU, and what is copied back.
  std::vector<std::pair<runtime::Origin, std::string>> notes;
  std::vector<CompiledKernel> kernels;
  /// The function's types as they were.
  std::vector<runtime::TensorType> arguments, results;
};

/// Takes the place of parallelize(). With `staysOnGpu`, the function's arguments may lie on the GPU, and its
/// results are left where they are. Needs no driver.
Offloaded offload(mlir::func::FuncOp function, const ParallelTarget& cpu, bool staysOnGpu,
                  const Cache& cache);

/// Gives the function's emitted code its kernels, and the GPU to run them on.
void link(Offloaded offloaded, int gpu, runtime::ProgramImage& image);

} // namespace tensorspool::cuda
