// Which kernels a program is linked with. A model's own library has only the tables that the model uses.
#pragma once

#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::runtime {

/// Where findKernel() looks. Ends in null. The runtime's archive lists every table, and the linker leaves
/// that list out where it is given another: see library/tables.cpp.in.
extern std::span<const Kernel> (*const kLinkedKernelTables[])();

/// The names of the tables that hold the kernels of these sites.
std::vector<std::string> kernelTablesFor(std::span<const Site> sites);

/// For a kernel that runs another. Naming the table links it.
inline const Kernel& kernelIn(std::span<const Kernel> table, std::string_view op) {
  return *std::ranges::find(table, op, &Kernel::op);
}

} // namespace tensorspool::runtime
