#pragma once

#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::runtime {

/// What a variable's handle points to. The caller makes one per variable, passes it as a scalar resource
/// tensor, and afterwards stores `value` back if `written`, whether or not the call failed.
struct Variable final : Object {
  explicit Variable(Tensor value = {}) : value(std::move(value)) {}

  Tensor value; ///< Has no value while the variable is uninitialised.
  bool written = false;
};

} // namespace tensorspool::runtime
