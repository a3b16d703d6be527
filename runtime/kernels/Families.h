// Each family of kernels is one file, which exports a table:
//
//     KernelTable fillKernels() {
//       static constexpr Kernel kTable[] = {{"Fill", fill}, {"Range", range}};
//       return kTable;
//     }
#pragma once

#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::runtime {

using KernelTable = std::span<const Kernel>;

// Kernels that move values.

// Kernels that compute.
KernelTable unaryMathKernels();
KernelTable binaryMathKernels();
KernelTable logicKernels();
KernelTable castKernels();
KernelTable activationKernels();
KernelTable specialFunctionKernels();

} // namespace tensorspool::runtime
