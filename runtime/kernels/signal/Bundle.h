#pragma once

#include "common/Compute.h"

namespace tensorspool::runtime {

/// One complex number from each of several lines. Transforming lines side by side keeps every lane of a
/// vector busy, whatever their length, and never moves a number from one lane to another.
template <class T>
struct Bundle {
  static constexpr int kLines = 32 / sizeof(T);
  using Lanes [[gnu::vector_size(32)]] = T;

  friend Bundle operator+(const Bundle& a, const Bundle& b) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  }
  friend Bundle operator-(const Bundle& a, const Bundle& b) {
    return {a.real - b.real, a.imaginary - b.imaginary};
  }
  friend Bundle operator*(const Bundle& a, T factor) { return {a.real * factor, a.imaginary * factor}; }
  friend Bundle times(const Bundle& a, std::complex<T> b) {
    return {a.real * b.real() - a.imaginary * b.imag(), a.real * b.imag() + a.imaginary * b.real()};
  }
  friend Bundle conjugate(const Bundle& a) { return {a.real, -a.imaginary}; }
  friend Bundle timesMinusI(const Bundle& a) { return {a.imaginary, -a.real}; }
  friend Bundle realPart(const Bundle& a) { return {a.real, {}}; }

  Lanes real, imaginary;
};

template <class T>
std::complex<T> timesMinusI(std::complex<T> value) {
  return {value.imag(), -value.real()};
}
template <class T>
std::complex<T> realPart(std::complex<T> value) {
  return value.real();
}

} // namespace tensorspool::runtime
