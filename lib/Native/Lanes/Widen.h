#pragma once

#include "Divergence.h"

namespace tensorspool::native {

/// Writes the function that tilesInLanes() describes.
llvm::Function* widen(const OneStep& step, const Divergence& divergence, int lanes);

} // namespace tensorspool::native
