// The shifted QR iteration, which rotates a real matrix of two or three diagonals until one is left.
#pragma once

#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::runtime {

/// An orthogonal matrix that starts as the identity, and whose columns are rotated in pairs. Rotations wait
/// until there are many, and then go through a few rows at a time, which stay in the cache.
class Basis {
public:
  /// A basis of order 0 ignores rotations. The dtype is float32 or float64.
  Basis(DType dtype, int64_t order);

  void rotate(int64_t i, int64_t j, double cosine, double sine) {
    if (order_ == 0)
      return;
    waiting_.push_back({static_cast<int32_t>(i), static_cast<int32_t>(j), cosine, sine});
    if (waiting_.size() == kMostWaiting)
      settle();
  }
  /// Applies the rotations that wait. The elements may be read after this.
  void settle();
  double at(int64_t row, int64_t column) const {
    int64_t index = indexOf(row, column);
    return strips_.dtype() == DType::Float32 ? strips_.data<float>()[index] : strips_.data<double>()[index];
  }

private:
  static constexpr size_t kMostWaiting = 1 << 14;
  struct Rotation {
    int32_t i, j;
    double cosine, sine;
  };

  int64_t indexOf(int64_t row, int64_t column) const {
    int64_t within = row & (height_ - 1);
    return (row - within) * order_ + column * height_ + within;
  }
  template <class T, int Vectors>
  void rotateStrip(T* strip) const;

  int64_t order_, height_;
  Tensor strips_; ///< [strip, column, row within the strip]
  std::vector<Rotation> waiting_;
};

/// A diagonal and the one beside it, of about the size 1.
struct Band {
  std::vector<double> diagonal, beside;
  double precision; ///< Of the type that they come from.
};

/// Leaves the eigenvalues of a symmetric tridiagonal matrix on its diagonal. False if they do not converge.
bool diagonaliseSymmetric(Band& band, Basis& vectors);
/// The same for the singular values of an upper bidiagonal matrix, but for their signs.
bool diagonaliseBidiagonal(Band& band, Basis& left, Basis& right);

} // namespace tensorspool::runtime
