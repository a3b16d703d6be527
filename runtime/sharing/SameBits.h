#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <cstring>

namespace tensorspool::runtime {

/// Bit for bit, so that a NaN equals itself and 0 differs from -0.
inline bool areSame(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (!a.hasValue() || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

} // namespace tensorspool::runtime
