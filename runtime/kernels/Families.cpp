// Nothing that a model's library runs may refer to this file, which would link every kernel.
#include "Families.h"

#include "tensorspool/runtime/KernelTables.h"

namespace tensorspool::runtime {

#define FAMILY(title, table) KernelTable table();
#include "Families.def"

KernelTable (*const kLinkedKernelTables[])() = {
#define FAMILY(title, table) table,
#include "Families.def"
    nullptr};

std::span<const KernelFamily> kernelFamilies() {
  static const auto& families = *new std::vector<KernelFamily>{
#define FAMILY(title, table) {title, table()},
#include "Families.def"
  };
  return families;
}

std::vector<std::string> kernelTablesFor(std::span<const Site> sites) {
  auto isUsed = [&](const Kernel& kernel) {
    return std::ranges::any_of(sites, [&](const Site& site) { return site.origin.op == kernel.op; });
  };
  std::vector<std::string> names;
#define FAMILY(title, table)                                                                                 \
  if (std::ranges::any_of(table(), isUsed))                                                                  \
    names.emplace_back(#table);
#include "Families.def"
  return names;
}

} // namespace tensorspool::runtime
