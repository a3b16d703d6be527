// Single matrix products of every numeric type. All but those of wide integers come down to gemm().
#pragma once

#include "common/Compute.h"
#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime {

template <class T>
MatrixView<T> cornerOf(MatrixView<T> matrix, int64_t row, int64_t column) {
  return {matrix.data + row * matrix.rowStride + column * matrix.columnStride, matrix.rowStride,
          matrix.columnStride};
}

template <class T>
MatrixView<T> flipped(MatrixView<T> matrix) {
  return {matrix.data, matrix.columnStride, matrix.rowStride};
}

/// gemm() for any wide type.
template <class T>
void multiplyMatrices(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
                      int64_t cRowStride, bool accumulate = false);

/// c -= a b, for an inexact type. With `conjugated`, the conjugate of a takes its place.
template <class T>
void subtractProduct(int64_t m, int64_t n, int64_t k, MatrixView<T> a, bool conjugated, MatrixView<T> b, T* c,
                     int64_t cRowStride);

/// c = a b, where b is widened a block at a time, in the cache. T is float for 16-bit floats. It is int32_t
/// for bytes, and then a holds bytes too.
template <class T>
void multiplyByNarrow(int64_t m, int64_t n, int64_t k, MatrixView<float> a, NarrowView b, T* c,
                      int64_t cRowStride);

/// c = a b by the CPU's dot products of bfloat16. Only where multipliesPairs().
void multiplyBFloat16(int64_t m, int64_t n, int64_t k, MatrixView<BFloat16> a, MatrixView<BFloat16> b,
                      BFloat16* c, int64_t cRowStride);

} // namespace tensorspool::runtime
