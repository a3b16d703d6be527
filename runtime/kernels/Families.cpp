#include "Families.h"

namespace tensorspool::runtime {

std::span<const KernelFamily> kernelFamilies() {
  // Rows of one name are listed together in the documentation.
  static const auto& families = *new std::vector<KernelFamily>{
      // Kernels that move values.

      // Kernels that compute.
      {"Elementwise", unaryMathKernels()},  {"Elementwise", binaryMathKernels()},
      {"Elementwise", logicKernels()},      {"Elementwise", castKernels()},
      {"Elementwise", activationKernels()}, {"Elementwise", specialFunctionKernels()},
  };
  return families;
}

} // namespace tensorspool::runtime
