// Arrays that are put together from parts.
#pragma once

#include "Recipes.h"

namespace tensorspool::native {

/// The parts one after another along an axis, each computed straight into its place. Checks their shapes.
Array joined(Emitter& emitter, llvm::MutableArrayRef<Array> parts, int axis);
/// The input from position `cut` of an axis on, and then the rest.
Array rolled(Emitter& emitter, const Array& input, int axis, Ir cut);
/// An array of `dims` that holds the input from `origin` on, and the scalar `value` all around it.
Array padded(Emitter& emitter, const Array& input, const Dims& dims, const Dims& origin, Ir value);

} // namespace tensorspool::native
