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

/// Whether the list stands for an array of TensorFlow 1, and so has its stricter rules.
inline bool isArray(const KernelCall& call) { return call.attributes().getOr("spool.array", false); }

/// The shape of such an array's elements, which its first write fixes if they are identical.
inline Shape shapeOfArray(const KernelCall& call, const List& list) {
  int64_t first = call.attributes().getOr("spool.identical", false) ? list.nextSet(0) : list.length();
  return first < list.length() ? list.shapeAt(first) : list.declaredShape();
}

} // namespace tensorspool::runtime
