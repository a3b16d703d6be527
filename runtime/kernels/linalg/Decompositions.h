// Eigenvalues and singular values of one row-major matrix.
#pragma once

#include <cstdint>

namespace tensorspool::runtime {

/// Where the parts of a[m, n] = u diag(values) vᴴ go. `u` and `v` are both null, or both zeros to start with.
template <class T>
struct SingularParts {
  T *values, *u, *v;
  bool full; ///< Whether u and v are square. They have min(m, n) columns otherwise.
};

/// Each returns false for a matrix that is not finite, or whose values do not converge.
template <class T>
struct Decompositions {
  /// Reads the lower triangle. The values rise. `vectors` may be null.
  static bool selfAdjoint(const T* a, int64_t n, T* values, T* vectors);
  /// Of a matrix that is not empty. The values fall.
  static bool singular(const T* a, int64_t m, int64_t n, const SingularParts<T>& parts);
};

/// Eigen's method of Jacobi, which TensorFlow takes for few columns, so that the vectors have the same signs.
template <class T>
bool singularByJacobi(const T* a, int64_t m, int64_t n, const SingularParts<T>& parts);

} // namespace tensorspool::runtime
