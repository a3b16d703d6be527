#pragma once

#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::runtime {

class VariableView;

/// What a variable's handle points to. The caller makes one per variable, and passes it as a scalar resource
/// tensor.
struct Variable final : Object {
  explicit Variable(Tensor value = {}) : value(std::move(value)) {}

  Tensor value; ///< Has no value while the variable is uninitialised.
  /// Set where the variable lives in TensorFlow, and `value` is only what this call has seen of it.
  VariableView* view = nullptr;
};

} // namespace tensorspool::runtime
