#include "tensorspool/Analysis/RunKernel.h"

#include "tensorspool/runtime/FlushDenormals.h"

namespace tensorspool {

using runtime::Tensor;

std::optional<std::vector<Tensor>> runKernel(mlir::Operation* op, llvm::MutableArrayRef<Tensor> operands) {
  const runtime::Kernel* kernel = effectOf(op) == Effect::None ? kernelFor(op) : nullptr;
  if (!kernel)
    return std::nullopt;
  runtime::Site site = tf::siteOf(op);
  llvm::SmallVector<Tensor*> pointers(llvm::make_pointer_range(operands));
  std::vector<Tensor> results(op->getNumResults());
  runtime::KernelCall call(site, pointers, 0, results);
  try {
    runtime::FlushDenormals flush;
    kernel->run(call);
  } catch (const runtime::Error&) {
    return std::nullopt; // The program raises it, if it gets that far.
  }
  return results;
}

} // namespace tensorspool
