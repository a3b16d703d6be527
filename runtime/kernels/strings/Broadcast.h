// Ops on strings broadcast by copying references, which costs little beside making each result.
#pragma once

#include "common/Copy.h"

namespace tensorspool::runtime {

/// What both broadcast to, if they can.
inline Shape commonShape(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape shape = a.rank() < b.rank() ? b : a;
  for (int axis = 0, first = shape.rank() - shorter.rank(); axis < shorter.rank(); ++axis)
    if (shape[first + axis] == 1)
      shape[first + axis] = shorter[axis];
  return shape;
}

inline Tensor stretched(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape)
    return tensor;
  std::optional<Shape> strides = broadcastStrides(tensor.shape(), shape);
  require(strides.has_value(), "Incompatible shapes: ", tensor.shape(), " vs. ", shape);
  return selected(tensor, shape, *strides);
}

} // namespace tensorspool::runtime
