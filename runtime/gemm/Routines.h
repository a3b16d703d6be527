// The part of a matrix product that depends on the CPU's vectors, as a table of functions.
#pragma once

#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime::products {

/// Rows of c that are held in registers at once. Twice as many, where a row is one vector.
inline constexpr int64_t kTileRows = 6;

/// A matrix cut into panels of `Routines::panelWidth` columns. Element (i, j) of panel p is at
/// `data[p * panelStride + i * rowStride + j]`. That describes a plain row-major matrix, and a packed one:
///
///     plain   a b | c d      a b c d e f g h      rowStride = n, panelStride = panelWidth
///             e f | g h
///     packed                 a b e f c d g h      rowStride = panelWidth, panelStride = k * panelWidth
template <class T>
struct Panels {
  const T* data;
  int64_t rowStride;
  int64_t panelStride;
};

template <class T>
struct Output {
  T* data;
  int64_t rowStride;
  bool accumulate;
};

template <class T>
struct Routines {
  int64_t lanes;
  int64_t panelWidth;
  /// The most columns that multiply() takes at once. Cutting n at its multiples changes no rounding.
  int64_t widestTile;

  /// c[m, n] = a[m, k] b[k, n], without regard to caches.
  void (*multiply)(int64_t m, int64_t n, int64_t k, const MatrixView<T>& a, const Panels<T>& b,
                   const Output<T>& c);
  /// c[j * c.rowStride] = the dot product of x[k] and rows[j], for j < count.
  void (*dots)(int64_t count, int64_t k, const T* x, const T* rows, int64_t rowStride, const Output<T>& c);
  /// Copies b[k, n] to rows that are `stride` apart.
  void (*copy)(int64_t k, int64_t n, const MatrixView<T>& b, T* to, int64_t stride);
  void (*multiplyGathered)(int64_t m, int64_t n, int64_t k, const GatheredView<T>& a, const Panels<T>& b,
                           const Output<T>& c);
};

struct InstructionSet {
  Routines<float> floats;
  Routines<double> doubles;
  decltype(&gemmNarrow) narrow;
  /// Converts whole vectors to a 16-bit dtype. False if that changes a number.
  bool (*halve)(int64_t count, const float* from, DType dtype, uint16_t* to);
};

extern const InstructionSet kBaseline, kAvx2, kAvx512;
/// For gemmOfPairs(). It has no `dots` and no `multiplyGathered`.
extern const Routines<float> kAvx512Pairs;

/// The widest that this CPU has, unless a test has assigned another.
const InstructionSet*& instructionSet();

} // namespace tensorspool::runtime::products
