// The operands of Reshape and Transpose, checked as TensorFlow checks them.
#pragma once

#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::runtime {

/// What `Reshape` makes of this shape.
Shape reshaped(const Shape& input, const Tensor& sizes);
/// The axis of the input that each axis of a `Transpose` comes from.
Shape orderIn(const Tensor& permutation, int rank);

} // namespace tensorspool::runtime
