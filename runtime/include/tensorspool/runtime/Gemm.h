#pragma once

#include "tensorspool/runtime/DType.h"
#include "tensorspool/runtime/Object.h"
#include "tensorspool/runtime/Threads.h"

#include <cstdint>

namespace tensorspool::runtime {

/// A matrix in memory: element (i, j) is at `data[i * rowStride + j * columnStride]`.
template <class T>
struct MatrixView {
  const T* data;
  int64_t rowStride;
  int64_t columnStride;
};

/// c[m, n] = a[m, k] b[k, n], for float and double, with the widest vectors that the CPU has and on several
/// threads where that pays. The rows of c are contiguous and `cRowStride` apart. With `accumulate`, adds to
/// c.
template <class T>
void gemm(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c, int64_t cRowStride,
          bool accumulate = false);

/// parallelFor() over `count` products that each take so many cycles. A few large ones would leave threads
/// idle, so those run one after the other, and share out their own work.
void shareProducts(int64_t count, int64_t cycles, RangeBody body);

/// A matrix whose element (i, j) is at `data[rows[i] + columns[j]]`.
template <class T>
struct GatheredView {
  const T* data;
  const int64_t *rows, *columns;
};

/// The part of a matrix that starts at that element.
template <class T>
MatrixView<T> from(MatrixView<T> matrix, int64_t row, int64_t column) {
  matrix.data += row * matrix.rowStride + column * matrix.columnStride;
  return matrix;
}

template <class T>
GatheredView<T> from(GatheredView<T> matrix, int64_t row, int64_t column) {
  return {matrix.data, matrix.rows + row, matrix.columns + column};
}

/// gemm() for such an a.
template <class T>
void gemmGathered(int64_t m, int64_t n, int64_t k, GatheredView<T> a, MatrixView<T> b, T* c,
                  int64_t cRowStride, bool accumulate = false);

/// Whether the CPU has the dot products of bfloat16 that gemmOfPairs() needs.
bool multipliesPairs();
/// gemm() at twice the speed, where each element of a and b holds the bits of two bfloat16 that are
/// neighbours along k. Sums are taken in float32, and flush denormals.
void gemmOfPairs(int64_t m, int64_t n, int64_t k, MatrixView<float> a, MatrixView<float> b, float* c,
                 int64_t cRowStride);

/// A copy of b[k, n] in the order that products read it, for a b that takes part in many of them.
template <class T>
Ref<Object> packRight(int64_t k, int64_t n, MatrixView<T> b);

/// gemm() with the result of packRight<T>() for b, k and n. Several threads may share one `packed`.
template <class T>
void gemmPacked(int64_t m, MatrixView<T> a, const Object& packed, T* c, int64_t cRowStride,
                bool accumulate = false);

/// A MatrixView of 16-bit floats or of bytes.
struct NarrowView {
  DType dtype;
  const std::byte* data;
  int64_t rowStride, columnStride;
};

inline constexpr int64_t kNarrowRows = 4, kNarrowColumns = 16;

/// gemm() on one thread, which widens b as it reads it. It takes up to kNarrowRows rows, and contiguous rows
/// of b whose length is a multiple of kNarrowColumns. It fetches the next k rows of b into the cache.
void gemmNarrow(int64_t m, int64_t n, int64_t k, const MatrixView<float>& a, const NarrowView& b, float* c,
                int64_t cRowStride, bool accumulate);

/// With more rows, a product no longer waits for its weights.
inline constexpr int64_t kMostRowsByHalves = 8;

/// packRight() in 16 bits, where that loses nothing. Otherwise null.
Ref<Object> packAsHalves(int64_t k, int64_t n, MatrixView<float> b);
/// gemmPacked() for that copy. False, with nothing done, for any other object.
bool gemmByHalves(int64_t m, MatrixView<float> a, const Object& packed, float* c, int64_t cRowStride,
                  bool accumulate);

} // namespace tensorspool::runtime
