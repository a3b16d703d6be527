#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::runtime {

std::span<const KernelFamily> kernelFamilies() { return {}; }

} // namespace tensorspool::runtime
