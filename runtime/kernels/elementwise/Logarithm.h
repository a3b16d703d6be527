#pragma once

#include "common/Dispatch.h"

#include <cmath>

namespace tensorspool::runtime {

template <class T>
T logOfOnePlus(T x) {
  if constexpr (kIsComplex<T>) {
    // Adding a complex 1 would turn an imaginary -0 into 0, which lies on the other side of the cut.
    T sum(x.real() + 1, x.imag());
    // The quotient makes up for what the sum rounds away.
    return sum == T(1) ? x : sum == x || sum == T(0) ? std::log(sum) : x * (std::log(sum) / (sum - T(1)));
  } else {
    return std::log1p(x);
  }
}

} // namespace tensorspool::runtime
