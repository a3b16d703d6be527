// Householder's reflections, with LAPACK's choice of signs, which is TensorFlow's too.
#pragma once

#include "Matrices.h"

namespace tensorspool::runtime {

/// The sum of x[i] y[i] in any order, with x conjugated if that is asked for.
template <bool Conjugated, class T>
[[gnu::always_inline]] inline T dotOf(const T* x, const T* y, int64_t length) {
#pragma clang fp reassociate(on)
  RealOf<T> real = 0, imaginary = 0;
#pragma clang loop interleave_count(2) unroll(disable)
  for (int64_t i = 0; i < length; ++i) {
    T term = times(Conjugated ? conjugate(x[i]) : x[i], y[i]);
    real += std::real(term);
    imaginary += std::imag(term);
  }
  if constexpr (kIsComplex<T>)
    return {real, imaginary};
  else
    return real;
}

/// A sequence of matrices H = I - scale v vᴴ, where v number k is zero before its element k, and 1 there.
template <class T>
class Reflections {
public:
  /// How many are applied at once, as a pair of products.
  static constexpr int64_t kBlock = 32;

  Reflections(int64_t count, int64_t length)
      : count_(count), length_(length), storage_(dtypeFor<T>(), {count, length + 1}) {}

  T* vector(int64_t k) const { return storage_.data<T>() + k * length_; }
  T& scale(int64_t k) const { return vector(count_)[k]; }

  /// vector(k) holds a column, from its element k on. Makes the reflection that takes it to a multiple of its
  /// first axis, and returns that multiple.
  RealOf<T> make(int64_t k);
  /// Makes them all, so that they take a[length, n] to an upper triangle, and writes that triangle of `r`.
  /// There are min(length, n) of them.
  void factor(const T* a, int64_t n, T* r);
  /// Applies them, in order, to the `width` columns of x, whose rows are `stride` apart.
  void apply(T* x, int64_t width, int64_t stride) const;
  /// Multiplies x by the inverse of the whole sequence. It is quicker where x is known to be the identity.
  void undo(T* x, int64_t width, int64_t stride, bool isIdentity = false) const;

private:
  void applyBlock(int64_t first, int64_t last, bool inverse, T* x, int64_t width, int64_t stride) const;

  int64_t count_, length_;
  Tensor storage_;
};

} // namespace tensorspool::runtime
