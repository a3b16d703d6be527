// Each family of kernels is one file, which exports a table:
//
//     KernelTable fillKernels() {
//       static constexpr Kernel kTable[] = {{"Fill", fill}, {"Range", range}};
//       return kTable;
//     }
//
// Families.cpp alone declares the tables, so that a new one recompiles no other kernel.
#pragma once

#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::runtime {

using KernelTable = std::span<const Kernel>;

} // namespace tensorspool::runtime
