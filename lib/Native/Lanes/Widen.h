#pragma once

#include "Divergence.h"

namespace tensorspool::native {

/// Writes the function that stepsInLanes() describes.
llvm::Function* widen(const OneStep& step, const Divergence& divergence, int lanes);

/// Whether the lanes of a load or a store are neighbours in memory.
bool isContiguous(const Divergence& divergence, const llvm::Instruction& access);

} // namespace tensorspool::native
