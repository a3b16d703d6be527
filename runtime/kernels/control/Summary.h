// Tensors as text, in TensorFlow's two styles. A negative count shows everything.
#pragma once

#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::runtime {

/// As an assertion shows its data: the first `count` elements, "[1 2][3...]...".
std::string summarizeFront(const Tensor& tensor, int64_t count);
/// As tf.print does: `count` elements at each end of each axis, "[[1 ... 3]\n [4 ... 6]]".
std::string summarizeEnds(const Tensor& tensor, int64_t count);

} // namespace tensorspool::runtime
