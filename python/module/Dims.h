// Shapes as Python passes them: a list in which -1 is an unknown dimension, or None for an unknown rank.
#pragma once

#include "Module.h"
#include "tensorspool/TensorFlow/Values.h"
#include "tensorspool/runtime/Shape.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

namespace tensorspool::python {

using Dims = std::optional<std::vector<int64_t>>;

inline Dims dimsOf(const runtime::Shape& shape) {
  return shape.hasRank() ? Dims(std::in_place, shape.begin(), shape.end()) : std::nullopt;
}

using interop::shapeOf;
inline runtime::Shape shapeOf(const Dims& dims) {
  return dims ? runtime::Shape(*dims) : runtime::Shape::unranked();
}

} // namespace tensorspool::python
