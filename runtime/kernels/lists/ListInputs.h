#pragma once

#include "common/Inputs.h"
#include "tensorspool/runtime/List.h"

namespace tensorspool::runtime {

/// The list in the first input, whose elements must be of the given type.
inline const List& listOf(const KernelCall& call, DType dtype) {
  const List& list = listIn(call.input(0));
  require(dtype == list.dtype(), "Invalid data types; op elements ", dtype, " but list elements ",
          list.dtype());
  return list;
}

/// What the list and the op's element_shape input say together.
inline Shape elementShapeOf(const List& list, const Tensor& input) {
  return mergeOrFail(partialShapeIn(input), list.declaredShape());
}

inline Shape mergedWithSetSlots(const List& list, Shape shape) {
  if (list.isDense())
    return list.anySet() ? mergeOrFail(shape, list.denseShape()) : shape;
  for (int64_t index = list.nextSet(0); index < list.length(); index = list.nextSet(index + 1))
    shape = mergeOrFail(shape, list.shapeAt(index));
  return shape;
}

} // namespace tensorspool::runtime
