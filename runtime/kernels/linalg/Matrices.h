// Batches of row-major matrices, as the linear algebra kernels take them.
#pragma once

#include "common/Compute.h"

#include <cmath>

namespace tensorspool::runtime {

/// The matrices in the last two axes of a tensor.
struct Matrices {
  explicit Matrices(const Tensor& tensor) : dtype(tensor.dtype()), data_(tensor.data()) {
    require(tensor.rank() >= 2, "Input tensor must have rank >= 2, got ", tensor.rank());
    batch = tensor.shape().slice(0, tensor.rank() - 2);
    count = batch.size();
    rows = tensor.dim(tensor.rank() - 2);
    columns = tensor.dim(tensor.rank() - 1);
  }
  static Matrices square(const Tensor& tensor) {
    Matrices matrices(tensor);
    require(matrices.rows == matrices.columns, "Input matrix must be square.");
    return matrices;
  }

  /// Checks that these are right-hand sides for the systems in `left`, one for each.
  void requireRightSidesOf(const Matrices& left) const {
    require(dtype == left.dtype, "Expected matrices of type ", left.dtype, ", but got ", dtype);
    require(batch == left.batch, "All input tensors must have the same outer dimensions.");
  }

  /// The batch's axes, and then these.
  Shape shapeWith(const Shape& inner) const { return Shape(batch).append(inner); }
  template <class T>
  T* at(int64_t index) const {
    return static_cast<T*>(data_) + index * rows * columns;
  }

  DType dtype;
  Shape batch;
  int64_t count, rows, columns;

private:
  void* data_;
};

/// Calls `body.operator()<T>(index)` for each matrix of the batch, with T its type.
template <class Body>
void forEachMatrix(const Matrices& matrices, const Body& body) {
  int64_t cost = 32 + matrices.rows * matrices.columns * std::min(matrices.rows, matrices.columns);
  dispatch<kInexact>(matrices.dtype, [&]<class T>() {
    parallelFor(matrices.count, cost, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index)
        body.template operator()<T>(index);
    });
  });
}

template <class T>
using RealOf = decltype(std::abs(T{}));

/// Each part of a complex one is NaN.
template <class T>
T notANumber() {
  return times(T(NAN), T(1));
}

/// row -= factor * other, for rows that do not overlap.
template <class T>
[[gnu::always_inline]] inline void subtractMultiple(T* __restrict row, T factor, const T* __restrict other,
                                                    int64_t length) {
#pragma clang loop interleave_count(1) unroll(disable)
  for (int64_t i = 0; i < length; ++i)
    row[i] -= times(factor, other[i]);
}

} // namespace tensorspool::runtime
