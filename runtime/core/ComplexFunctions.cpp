// Generated code has formulas for ordinary complex numbers, and comes here with zeros, infinities and the
// like.
#include "tensorspool/runtime/Abi.h"

#include <complex>

namespace tensorspool::runtime {
namespace {

template <class T>
std::complex<T> valueOf(ComplexFunction function, std::complex<T> x, std::complex<T> exponent) {
  switch (function) {
  case ComplexFunction::Sqrt:
    return std::sqrt(x);
  case ComplexFunction::Log:
    return std::log(x);
  case ComplexFunction::Sinh:
    return std::sinh(x);
  case ComplexFunction::Cosh:
    return std::cosh(x);
  case ComplexFunction::Tanh:
    return std::tanh(x);
  case ComplexFunction::Pow:
    break;
  }
  return std::pow(x, exponent);
}

template <class T>
void applyToLanes(ComplexFunction function, T* parts, int64_t lanes) {
  for (T* lane = parts; lane < parts + lanes; ++lane) {
    std::complex<T> value = valueOf<T>(function, {lane[0], lane[lanes]}, {lane[2 * lanes], lane[3 * lanes]});
    lane[0] = value.real();
    lane[lanes] = value.imag();
  }
}

} // namespace

void tensorspool_complex_function(ComplexFunction function, int64_t isDouble, void* parts, int64_t lanes) {
  if (isDouble)
    applyToLanes(function, static_cast<double*>(parts), lanes);
  else
    applyToLanes(function, static_cast<float*>(parts), lanes);
}

} // namespace tensorspool::runtime
