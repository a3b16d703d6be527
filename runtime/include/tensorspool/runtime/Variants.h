// What a variant element can be, beside a List or a HostObject. None of these changes once it is made.
#pragma once

#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::runtime {

/// Tensors that may be absent. A conditional hands its gradient the intermediates of a branch in these.
struct Optional final : Object {
  std::optional<std::vector<Tensor>> values;
};

/// A ragged tensor: its row splits, outermost first, and its flat values.
struct Ragged final : Object {
  std::vector<Tensor> splits;
  Tensor values;
};

/// One of the three parts of a serialized sparse tensor.
struct SparsePart final : Object {
  explicit SparsePart(Tensor value) : value(std::move(value)) {}
  Tensor value;
};

} // namespace tensorspool::runtime
