#pragma once

#include <llvm/IR/Module.h>

namespace tensorspool::native {

/// With AVX-512, LLVM 22 merges a truncation into a masked store. If it then finds that the mask has one
/// lane, it stores that lane untruncated, over its neighbours. This passes such masks through memory, to hide
/// them.
void hideMasksOfNarrowStores(llvm::Module& module);

} // namespace tensorspool::native
