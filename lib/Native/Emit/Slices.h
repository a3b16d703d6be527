#pragma once

#include "Recipes.h"

namespace tensorspool::native {

/// The part of `input` that a StridedSlice, or an op with the same masks, names in its operands 1 to 3.
/// Checks the indices. Nothing where the kernel must do it.
std::optional<Array> stridedPart(Emitter& emitter, const Array& input);

struct StridedView {
  llvm::SmallVector<ViewAxis> axes;
  Dims origin;
};
/// Where that part lies in an array of these dimensions.
std::optional<StridedView> stridedView(Emitter& emitter, const Dims& dims);

} // namespace tensorspool::native
