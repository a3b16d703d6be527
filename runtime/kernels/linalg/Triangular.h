// Triangular factors and systems. Large ones are halved until they are small, so that products do most of the
// work. Small ones round as in TensorFlow, step by step, since that decides whether a pivot is exactly zero.
#pragma once

#include "Products.h"

namespace tensorspool::runtime {

/// One triangle of a matrix.
template <class T>
struct Triangle {
  MatrixView<T> matrix;
  bool isLower;
  bool isConjugated = false;
  bool hasUnitDiagonal = false;

  Triangle adjoint() const { return {flipped(matrix), !isLower, !isConjugated, hasUnitDiagonal}; }
  Triangle from(int64_t index) const {
    return {cornerOf(matrix, index, index), isLower, isConjugated, hasUnitDiagonal};
  }
};

template <class T>
struct Triangular {
  /// Overwrites x[n, width], whose rows are `stride` apart, with the solution of a x = x.
  static void solve(Triangle<T> a, int64_t n, T* x, int64_t width, int64_t stride);
  /// Reads the lower triangle of `a`, and writes L with a = L Lᴴ. False if `a` is not positive definite.
  static bool factorCholesky(const T* a, T* l, int64_t n);
  /// Overwrites `a` with both factors of P a = L U, by partial pivoting. Row i of them comes from row
  /// `order[i]`. Returns whether that permutation is odd.
  static bool factorLowerUpper(T* a, int64_t* order, int64_t n);
};

} // namespace tensorspool::runtime
