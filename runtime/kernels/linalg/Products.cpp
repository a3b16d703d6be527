#include "Products.h"

#include "common/Copy.h"
#include "elementwise/Arithmetic.h"
#include "elementwise/Widening.h"

namespace tensorspool::runtime {
namespace {

/// The matrix itself if its rows are contiguous, or else a copy in `storage` whose rows are.
template <class T>
MatrixView<T> withContiguousRows(int64_t rows, int64_t columns, MatrixView<T> matrix, Tensor& storage) {
  if (matrix.columnStride == 1 || columns == 1)
    return {matrix.data, matrix.rowStride, 1};
  storage = Tensor(dtypeFor<T>(), {rows, columns});
  StridedCopy()
      .axis(rows, columns, matrix.rowStride)
      .axis(columns, 1, matrix.columnStride)
      .run(storage.dtype(), storage.data(), matrix.data);
  return {storage.data<T>(), columns, 1};
}

/// Rows of complex numbers are rows of twice as many reals. Multiplies the real and the imaginary parts of a
/// by those of b, and joins the results.
template <class T, class Real = T::value_type>
void multiplyByParts(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
                     int64_t cRowStride, bool accumulate) {
  Tensor parts(dtypeFor<Real>(), {m, 2, k}), products(dtypeFor<T>(), {m, 2, n});
  for (int64_t i = 0; i < m; ++i)
    for (int64_t p = 0; p < k; ++p) {
      T value = *cornerOf(a, i, p).data;
      parts.data<Real>()[2 * i * k + p] = value.real();
      parts.data<Real>()[2 * i * k + k + p] = value.imag();
    }
  gemm<Real>(2 * m, 2 * n, k, {parts.data<Real>(), k, 1},
             {reinterpret_cast<const Real*>(b.data), 2 * b.rowStride, 1}, products.data<Real>(), 2 * n);
  parallelFor(m, 2 * n, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T *real = products.data<T>() + 2 * i * n, *imaginary = real + n;
      T* row = c + i * cRowStride;
      for (int64_t j = 0, count = n; j < count; ++j) {
        T sum(real[j].real() - imaginary[j].imag(), real[j].imag() + imaginary[j].real());
        row[j] = accumulate ? row[j] + sum : sum;
      }
    }
  });
}

/// Writes each element of b as the real 2 by 2 matrix that multiplies as it does.
template <class T, class Real = T::value_type>
void multiplyByExpansion(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
                         int64_t cRowStride, bool accumulate) {
  Tensor copy, expanded(dtypeFor<T>(), {k, 2, n});
  a = withContiguousRows(m, k, a, copy);
  parallelFor(k, 3 * n, [&](int64_t begin, int64_t end) {
    for (int64_t p = begin; p < end; ++p) {
      T* row = expanded.data<T>() + 2 * p * n;
      for (int64_t j = 0, count = n; j < count; ++j) {
        T value = row[j] = *cornerOf(b, p, j).data;
        row[count + j] = {-value.imag(), value.real()};
      }
    }
  });
  MatrixView<Real> reals{expanded.data<Real>(), 2 * n, 1};
  Tensor columns;
  if (n == 1) // Two dot products a row fill the vectors, where two columns would not.
    reals = flipped(withContiguousRows(2, 2 * k, flipped(reals), columns));
  gemm<Real>(m, 2 * n, 2 * k, {reinterpret_cast<const Real*>(a.data), 2 * a.rowStride, 1}, reals,
             reinterpret_cast<Real*>(c), 2 * cRowStride, accumulate);
}

constexpr int64_t kIntegerDepth = 256;
template <class T>
constexpr int64_t kIntegerWidth = 64 / sizeof(T);

/// Adds `Rows` rows of a, times a panel of b, to the first `width` columns of c.
template <int Rows, class T>
[[gnu::always_inline]] inline void addIntegerTile(int64_t depth, MatrixView<T> a, const T* panel, T* c,
                                                  int64_t cRowStride, int64_t width) {
  using Lanes [[gnu::vector_size(64)]] = T;
  Lanes sums[Rows] = {};
#pragma clang loop unroll(disable)
  for (int64_t p = 0; p < depth; ++p)
#pragma clang loop unroll(full)
    for (int i = 0; i < Rows; ++i)
      sums[i] += *cornerOf(a, i, p).data * reinterpret_cast<const Lanes*>(panel)[p];
  alignas(64) T results[Rows][kIntegerWidth<T>];
  std::memcpy(results, sums, sizeof sums);
  for (int i = 0; i < Rows; ++i)
#pragma clang loop interleave_count(1) unroll(disable)
    for (int64_t j = 0; j < width; ++j)
      c[i * cRowStride + j] += results[i][j];
}

template <class T>
void addIntegerProduct(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
                       int64_t cRowStride) {
  constexpr int64_t kWidth = kIntegerWidth<T>, kRows = 4, kBlockRows = 256;
  int64_t panels = divideUp(n, kWidth);
  parallelFor(
      panels * divideUp(m, kBlockRows), std::min(m + 4, kBlockRows) * k * 2, [&](int64_t begin, int64_t end) {
        alignas(64) T panel[kIntegerDepth * kWidth];
        for (int64_t piece = begin; piece < end; ++piece) {
          int64_t left = piece % panels * kWidth, width = std::min(kWidth, n - left);
          int64_t top = piece / panels * kBlockRows, bottom = std::min(m, top + kBlockRows);
          for (int64_t first = 0; first < k; first += kIntegerDepth)
            vectorised<float>([&] {
              int64_t depth = std::min(kIntegerDepth, k - first), i = top;
              for (int64_t p = 0; p < depth; ++p)
                if (const T* row = cornerOf(b, first + p, left).data; width == kWidth && b.columnStride == 1)
                  std::memcpy(panel + p * kWidth, row, kWidth * sizeof(T));
                else
                  for (int64_t j = 0; j < kWidth; ++j)
                    panel[p * kWidth + j] = j < width ? row[j * b.columnStride] : 0;
              for (; i + kRows <= bottom; i += kRows)
                addIntegerTile<kRows>(depth, cornerOf(a, i, first), panel, c + i * cRowStride + left,
                                      cRowStride, width);
              for (; i < bottom; ++i)
                addIntegerTile<1>(depth, cornerOf(a, i, first), panel, c + i * cRowStride + left, cRowStride,
                                  width);
            });
        }
      });
}

/// Each element of the result is a dot product of contiguous rows, which suits few columns.
template <class T>
void addIntegerDots(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> columns, T* c,
                    int64_t cRowStride) {
  parallelFor(m * n, 4 + k / 4, [&](int64_t begin, int64_t end) {
    vectorised<float>([&] {
      for (int64_t index = begin; index < end; ++index) {
        const T *x = cornerOf(a, index / n, 0).data, *y = cornerOf(columns, index % n, 0).data;
        T sum = 0;
#pragma clang loop interleave_count(2)
        for (int64_t p = 0; p < k; ++p)
          sum += x[p] * y[p];
        c[index / n * cRowStride + index % n] += sum;
      }
    });
  });
}

/// Widens `rows` by `columns` elements of b into `block`, in the order that they lie in.
MatrixView<float> widened(NarrowView b, int64_t row, int64_t column, int64_t rows, int64_t columns,
                          float* block) {
  int64_t size = sizeOf(b.dtype), apart = b.rowStride;
  const std::byte* from = b.data + (row * b.rowStride + column * b.columnStride) * size;
  MatrixView<float> view{block, columns, 1};
  if (b.columnStride != 1) {
    view = {block, 1, rows};
    apart = b.columnStride;
    std::swap(rows, columns);
  }
  ConversionLoop loop = vectorConversion(DType::Float32, b.dtype);
  for (int64_t line = 0; line < rows; ++line, from += apart * size, block += columns)
    loop ? loop(block, from, columns) : convertElements(DType::Float32, block, b.dtype, from, columns);
  return view;
}

} // namespace

template <class T>
void multiplyMatrices(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
                      int64_t cRowStride, bool accumulate) {
  if constexpr (std::is_floating_point_v<T>) {
    gemm<T>(m, n, k, a, b, c, cRowStride, accumulate);
  } else if constexpr (kIsComplex<T>) {
    // Whichever moves less memory.
    if (b.columnStride == 1 && m * (k + 2 * n) < k * (2 * n + (a.columnStride == 1 ? 0 : m)))
      multiplyByParts(m, n, k, a, b, c, cRowStride, accumulate);
    else
      multiplyByExpansion(m, n, k, a, b, c, cRowStride, accumulate);
  } else {
    for (int64_t i = 0; i < m && !accumulate; ++i)
      std::fill_n(c + i * cRowStride, n, 0);
    Tensor copy;
    if (a.columnStride == 1 && (n < 8 || (m < 4 && b.rowStride == 1)))
      addIntegerDots(m, n, k, a, withContiguousRows(n, k, flipped(b), copy), c, cRowStride);
    else
      addIntegerProduct(m, n, k, a, b, c, cRowStride);
  }
}

template <class T>
void subtractProduct(int64_t m, int64_t n, int64_t k, MatrixView<T> a, bool conjugated, MatrixView<T> b, T* c,
                     int64_t cRowStride) {
  // The smaller factor is the one to negate.
  bool negatesA = m <= n || (conjugated && kIsComplex<T>);
  MatrixView<T>& factor = negatesA ? a : b;
  int64_t rows = negatesA ? m : k, columns = negatesA ? k : n;
  Tensor copy(dtypeFor<T>(), {rows, columns});
  StridedCopy()
      .axis(rows, columns, factor.rowStride)
      .axis(columns, 1, factor.columnStride)
      .run(copy.dtype(), copy.data(), factor.data);
  for (T& value : copy.elements<T>())
    value = conjugated ? -conjugate(value) : -value;
  factor = {copy.data<T>(), columns, 1};
  multiplyMatrices(m, n, k, a, b, c, cRowStride, true);
}

template <class T>
void multiplyByNarrow(int64_t m, int64_t n, int64_t k, MatrixView<float> a, NarrowView b, T* c,
                      int64_t cRowStride) {
  // A float holds the sum of this many products of bytes exactly.
  constexpr int64_t kDepth = 256, kUnit = 32, kMostRows = 192;
  // For few rows, a block stays in the first-level cache, and its lines are long in memory.
  bool readsInPlace = m <= kNarrowRows && b.columnStride == 1;
  int64_t width = m > 16                ? 128
                  : readsInPlace        ? 2048
                  : b.columnStride == 1 ? 256
                                        : 16,
          step = m > 16 || b.columnStride != 1 ? kDepth : 16;
  int64_t units = divideUp(n, kUnit), bands = divideUp(m, kMostRows), height = divideUp(m, bands);
  parallelFor(
      units * bands, (height + 3) * k * 2,
      [&](int64_t begin, int64_t end) {
        Tensor block;
        auto addBlock = [&](int64_t top, int64_t rows, int64_t p, int64_t depth, int64_t left,
                            int64_t columns, float* sums, int64_t rowStride, bool accumulate) {
          int64_t done = readsInPlace ? columns - columns % kNarrowColumns : 0;
          if (done > 0)
            gemmNarrow(rows, done, depth, cornerOf(a, top, p),
                       {b.dtype, b.data + (p * b.rowStride + left) * sizeOf(b.dtype), b.rowStride, 1}, sums,
                       rowStride, accumulate);
          if (done == columns)
            return;
          if (!block.hasValue())
            block = Tensor(DType::Float32, {step, width});
          gemm<float>(rows, columns - done, depth, cornerOf(a, top, p),
                      widened(b, p, left + done, depth, columns - done, block.data<float>()), sums + done,
                      rowStride, accumulate);
        };
        Tensor partial = std::is_integral_v<T> ? Tensor(DType::Float32, {height, width}) : Tensor();
        while (begin < end) {
          int64_t top = begin / units * height, rows = std::min(height, m - top),
                  count = std::min(end - begin, units - begin % units);
          int64_t left = begin % units * kUnit, right = std::min(n, left + count * kUnit);
          begin += count;
          for (; left < right; left += width) {
            int64_t columns = std::min(width, right - left);
            T* result = c + top * cRowStride + left;
            for (int64_t p = 0; p < k; p += step) {
              int64_t depth = std::min(step, k - p);
              if constexpr (std::is_integral_v<T>) {
                float* sums = partial.data<float>();
                addBlock(top, rows, p, depth, left, columns, sums, width, p % kDepth > 0);
                if ((p + depth) % kDepth == 0 || p + depth == k)
                  for (int64_t i = 0; i < rows; ++i)
                    for (int64_t j = 0; j < columns; ++j)
                      result[i * cRowStride + j] =
                          (p < kDepth ? 0 : result[i * cRowStride + j]) + static_cast<T>(sums[i * width + j]);
              } else {
                addBlock(top, rows, p, depth, left, columns, result, cRowStride, p > 0);
              }
            }
          }
        }
      },
      readsInPlace ? kSmallestPiece / 8 : kSmallestPiece);
}

#define INSTANTIATE(T)                                                                                       \
  template void multiplyMatrices(int64_t, int64_t, int64_t, MatrixView<T>, MatrixView<T>,                    \
                                 std::type_identity_t<T>*, int64_t, bool)
#define INSTANTIATE_INEXACT(T)                                                                               \
  INSTANTIATE(T);                                                                                            \
  template void subtractProduct(int64_t, int64_t, int64_t, MatrixView<T>, bool, MatrixView<T>,               \
                                std::type_identity_t<T>*, int64_t)
INSTANTIATE(int32_t);
INSTANTIATE(int64_t);
INSTANTIATE(uint64_t);
INSTANTIATE_INEXACT(float);
INSTANTIATE_INEXACT(double);
INSTANTIATE_INEXACT(Complex64);
INSTANTIATE_INEXACT(Complex128);
template void multiplyByNarrow(int64_t, int64_t, int64_t, MatrixView<float>, NarrowView, float*, int64_t);
template void multiplyByNarrow(int64_t, int64_t, int64_t, MatrixView<float>, NarrowView, int32_t*, int64_t);

} // namespace tensorspool::runtime
