// Routines.h for one width of vector.
//
// Each file that includes this is compiled for its own instruction set. So nothing here has external linkage,
// and nothing calls an inline function that has: the linker could choose a copy that the CPU cannot run.
#pragma once

#include "Routines.h"

#include <utility>

namespace tensorspool::runtime::products {
namespace {

struct MultiplyAdd {
  template <class Vector, class T>
  [[gnu::always_inline]] static Vector addProduct(Vector sum, T a, Vector b) {
    return sum + a * b;
  }
};

/// Reads some rows of a, one column after the other.
template <int Rows, class View>
struct Cursor;

template <int Rows, class T>
struct Cursor<Rows, MatrixView<T>> {
  Cursor(const MatrixView<T>& a, int64_t top)
      : at(a.data + top * a.rowStride), rowStride(a.rowStride), columnStride(a.columnStride) {}
  T operator[](int row) const { return at[row * rowStride]; }
  void advance() { at += columnStride; }

  const T* at;
  int64_t rowStride, columnStride;
};

template <int Rows, class T>
struct Cursor<Rows, GatheredView<T>> {
  [[gnu::always_inline]] Cursor(const GatheredView<T>& a, int64_t top) : column(a.columns) {
#pragma clang loop unroll(full)
    for (int row = 0; row < Rows; ++row) {
      rows[row] = a.data + a.rows[top + row];
      asm("" : "+r"(rows[row])); // Or each read would add up three parts.
    }
  }
  T operator[](int row) const { return rows[row][*column]; }
  void advance() { ++column; }

  const T* rows[Rows];
  const int64_t* column;
};

template <class T, int Bytes, int Registers, class Arithmetic = MultiplyAdd>
class Tiles {
  static constexpr int kLanes = Bytes / sizeof(T);
  static constexpr int kLineElements = 64 / sizeof(T);
  static constexpr int kPanelVectors = Registers / 8;
  static constexpr int kPanelWidth = kPanelVectors * kLanes;
  /// Independent sums that keep two multiply-add units busy.
  static constexpr int kChains = 8;

  template <class Element, int Lanes>
  using VectorOf [[clang::ext_vector_type(Lanes)]] = Element;
  using Vector = VectorOf<T, kLanes>;
  using Mask = VectorOf<bool, kLanes>;
  using Four = VectorOf<T, 4>;

  static constexpr int vectorsFor(int rows) {
    return rows > kTileRows ? 1 : Registers > 16 ? 4 : rows == 1 ? 8 : rows <= 3 ? 4 : 2;
  }

  template <class V = Vector>
  static V load(const T* from) {
    V vector;
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
  }

  template <class V>
  static void store(T* to, V vector) {
    __builtin_memcpy(to, &vector, sizeof vector);
  }

  [[gnu::always_inline]] static Vector loadFirst(int64_t count, const T* from) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      Mask mask = __builtin_convertvector(Vector{Lane...} < static_cast<T>(count), Mask);
      return __builtin_masked_load(mask, from, Vector{});
    }(std::make_integer_sequence<int, kLanes>());
  }

  /// Calls `body` with 0 to Count - 1, unrolled, so that the arrays it indexes stay in registers.
  template <int Count>
  [[gnu::always_inline]] static void unrolled(auto body) {
#pragma clang loop unroll(full)
    for (int i = 0; i < Count; ++i) [[clang::always_inline]]
      body(i);
  }

  /// One tile of c. A partial one is a single vector, of which `width` lanes exist.
  template <int Rows, int Vectors, bool Partial, class View>
  [[gnu::noinline]] static void tile(int64_t k, const View& aLayout, int64_t top, const T* b,
                                     const Panels<T>& bLayout, T* c, const Output<T>& output, int64_t width) {
    // A small tile sums several slices of k side by side.
    constexpr int kSlices = Rows * Vectors <= kChains / 4 ? 4 : Rows * Vectors <= kChains / 2 ? 2 : 1;
    Cursor<Rows, View> a(aLayout, top);
    const int64_t cRow = output.rowStride;
    const int64_t bRow = bLayout.rowStride, bPanel = bLayout.panelStride;
    Vector sums[kSlices][Rows][Vectors] = {};
    auto step = [&](int slice) {
      Vector row[Vectors];
      unrolled<Vectors>([&](int v) {
        row[v] =
            Partial ? loadFirst(width, b) : load(b + v / kPanelVectors * bPanel + v % kPanelVectors * kLanes);
      });
      unrolled<Rows>([&](int i) {
        unrolled<Vectors>(
            [&](int v) { sums[slice][i][v] = Arithmetic::addProduct(sums[slice][i][v], a[i], row[v]); });
      });
      a.advance();
      b += bRow;
    };
    if constexpr (Rows > 3)
      unrolled<Rows>([&](int i) {
        unrolled<(Vectors * Bytes + 63) / 64>(
            [&](int line) { __builtin_prefetch(c + i * cRow + line * kLineElements); });
      });
    constexpr int kSteps = kSlices == 1 ? 2 : kSlices;
    for (; k >= kSteps; k -= kSteps)
      unrolled<kSteps>([&](int i) { [[clang::always_inline]] step(i % kSlices); });
#pragma clang loop unroll(disable)
    for (; k > 0; --k) [[clang::always_inline]]
      step(0);

    const bool accumulate = output.accumulate;
    unrolled<Rows>([&](int i) {
      unrolled<Vectors>([&](int v) {
        Vector sum = sums[0][i][v];
        unrolled<kSlices - 1>([&](int slice) { sum += sums[slice + 1][i][v]; });
        T* to = c + i * cRow + v * kLanes;
        if (accumulate)
          sum += Partial ? loadFirst(width, to) : load(to);
        Partial ? storeFirst(width, to, sum) : store(to, sum);
      });
    });
  }

  /// In pieces of a power of two, since a masked store is slow on many CPUs.
  [[gnu::always_inline]] static void storeFirst(int64_t count, T* to, Vector vector) {
    T lanes[kLanes];
    store(lanes, vector);
    const T* from = lanes;
#pragma clang loop unroll(full)
    for (int piece = kLanes / 2; piece > 0; piece /= 2)
      if (count & piece) {
        __builtin_memcpy(to, from, piece * sizeof(T));
        to += piece;
        from += piece;
      }
  }

  template <int Rows, class View>
  static void tileRow(int64_t n, int64_t k, const View& a, int64_t top, const Panels<T>& b, T* c,
                      const Output<T>& output) {
    int64_t j = 0;
    auto sweep = [&]<int Vectors, bool Partial = false>() {
      for (; j + (Partial ? 1 : Vectors * kLanes) <= n; j += Vectors * kLanes)
        tile<Rows, Vectors, Partial>(k, a, top, b.data + j / kPanelWidth * b.panelStride + j % kPanelWidth, b,
                                     c + j, output, n - j);
    };
    if constexpr (vectorsFor(Rows) >= 8)
      sweep.template operator()<8>();
    if constexpr (vectorsFor(Rows) >= 4)
      sweep.template operator()<4>();
    if constexpr (vectorsFor(Rows) >= 2)
      sweep.template operator()<2>();
    sweep.template operator()<1>();
    sweep.template operator()<1, true>();
  }

  template <class View>
  static void multiply(int64_t m, int64_t n, int64_t k, const View& a, const Panels<T>& b,
                       const Output<T>& c) {
    static constexpr decltype(&tileRow<1, View>) kByRows[kTileRows] = {tileRow<1, View>, tileRow<2, View>,
                                                                       tileRow<3, View>, tileRow<4, View>,
                                                                       tileRow<5, View>, tileRow<6, View>};
    int64_t i = 0;
    // Six sums alone would wait for each other. Both heights round alike.
    for (; n <= kLanes && (m - i == 2 * kTileRows || m - i >= 3 * kTileRows); i += 2 * kTileRows)
      tileRow<2 * kTileRows>(n, k, a, i, b, c.data + i * c.rowStride, c);
    for (int64_t rows = 0; i < m; i += rows) {
      // The last two tiles share their rows evenly, since a low one is slow.
      int64_t left = m - i;
      rows = left <= kTileRows ? left : left < 2 * kTileRows ? left / 2 : kTileRows;
      kByRows[rows - 1](n, k, a, i, b, c.data + i * c.rowStride, c);
    }
  }

  template <int Lanes>
  [[gnu::always_inline]] static T total(VectorOf<T, Lanes> vector) {
    if constexpr (Lanes == 2)
      return vector[0] + vector[1];
    else
      return total<Lanes / 2>(vector.lo + vector.hi);
  }

  template <int Rows>
  [[gnu::always_inline]] static void dotTile(int64_t k, const T* x, const T* rows, int64_t rowStride, T* c,
                                             const Output<T>& output) {
    constexpr int kSlices = Rows == 1 ? 4 : 2;
    Vector sums[kSlices][Rows] = {};
    int64_t p = 0;
    auto step = [&](int slice) {
      unrolled<Rows>([&](int i) { sums[slice][i] += load(x + p) * load(rows + i * rowStride + p); });
      p += kLanes;
    };
    while (p + kSlices * kLanes <= k)
      unrolled<kSlices>(step);
#pragma clang loop unroll(disable)
    while (p + kLanes <= k) [[clang::always_inline]]
      step(0);
    if (p < k)
      unrolled<Rows>(
          [&](int i) { sums[1][i] += loadFirst(k - p, x + p) * loadFirst(k - p, rows + i * rowStride + p); });
    unrolled<Rows>([&](int i) {
      unrolled<kSlices - 1>([&](int slice) { sums[0][i] += sums[slice + 1][i]; });
      T& result = c[i * output.rowStride];
      result = output.accumulate ? result + total<kLanes>(sums[0][i]) : total<kLanes>(sums[0][i]);
    });
  }

  static void dots(int64_t count, int64_t k, const T* x, const T* rows, int64_t rowStride,
                   const Output<T>& c) {
    int64_t j = 0;
    for (; j + 4 <= count; j += 4)
      dotTile<4>(k, x, rows + j * rowStride, rowStride, c.data + j * c.rowStride, c);
    for (; j < count; ++j)
      dotTile<1>(k, x, rows + j * rowStride, rowStride, c.data + j * c.rowStride, c);
  }

  [[gnu::always_inline]] static void transposeFour(const T* from, int64_t fromStride, T* to,
                                                   int64_t toStride) {
    Four rows[4];
    unrolled<4>([&](int i) { rows[i] = load<Four>(from + i * fromStride); });
    Four low01 = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
    Four low23 = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    Four high01 = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
    Four high23 = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    store(to, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
    store(to + toStride, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
    store(to + 2 * toStride, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
    store(to + 3 * toStride, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
  }

  static void copy(int64_t k, int64_t n, const MatrixView<T>& layout, T* to, int64_t stride) {
    const MatrixView<T> b = layout;
    int64_t doneRows = 0, doneColumns = 0;
    if (b.columnStride == 1) {
      doneRows = k, doneColumns = n - n % kLanes;
      for (int64_t i = 0; i < k; ++i)
#pragma clang loop unroll(disable)
        for (int64_t j = 0; j < doneColumns; j += kLanes)
          store(to + i * stride + j, load(b.data + i * b.rowStride + j));
    } else if (b.rowStride == 1) {
      doneRows = k - k % 4, doneColumns = n - n % 4;
      for (int64_t j = 0; j < doneColumns; j += 4)
        for (int64_t i = 0; i < doneRows; i += 4)
          transposeFour(b.data + j * b.columnStride + i, b.columnStride, to + i * stride + j, stride);
    }
    for (int64_t i = doneColumns == n ? doneRows : 0; i < k; ++i)
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t j = i < doneRows ? doneColumns : 0; j < n; ++j)
        to[i * stride + j] = b.data[i * b.rowStride + j * b.columnStride];
  }

  /// uint16_t stands for bfloat16.
  template <class Narrow>
  [[gnu::always_inline]] static Vector loadWidened(const Narrow* from) {
    VectorOf<Narrow, kLanes> narrow;
    __builtin_memcpy(&narrow, from, sizeof narrow);
    if constexpr (__is_same(Narrow, uint16_t))
      return __builtin_bit_cast(Vector, __builtin_convertvector(narrow, VectorOf<uint32_t, kLanes>) << 16);
    else
      return __builtin_convertvector(narrow, Vector);
  }

  /// Returns how many columns it has done.
  template <int Rows, int Vectors, class Narrow>
  [[gnu::always_inline]] static int64_t narrowTiles(int64_t j, int64_t n, int64_t k, const MatrixView<T>& a,
                                                    const Narrow* b, int64_t bRow, const Output<T>& c) {
    for (; j + Vectors * kLanes <= n; j += Vectors * kLanes) {
      Vector sums[Rows][Vectors] = {};
#pragma clang loop unroll(disable)
      for (int64_t p = 0; p < k; ++p) {
        const Narrow* row = b + p * bRow + j;
        constexpr int kPerLine = 64 / sizeof(Narrow);
        unrolled<(Vectors * kLanes + kPerLine - 1) / kPerLine>(
            [&](int line) { __builtin_prefetch(row + k * bRow + line * kPerLine, 0, 2); });
        unrolled<Vectors>([&](int v) {
          Vector wide = loadWidened(row + v * kLanes);
          unrolled<Rows>([&](int i) { sums[i][v] += a.data[i * a.rowStride + p * a.columnStride] * wide; });
        });
      }
      unrolled<Rows>([&](int i) {
        unrolled<Vectors>([&](int v) {
          T* to = c.data + i * c.rowStride + j + v * kLanes;
          store(to, c.accumulate ? load(to) + sums[i][v] : sums[i][v]);
        });
      });
    }
    return j;
  }

  template <int Rows, class Narrow>
  static void narrowRows(int64_t n, int64_t k, MatrixView<T> a, const NarrowView& b, Output<T> c) {
    constexpr int kVectors = Rows == 1 ? 8 : Rows == 2 || Registers > 16 ? 4 : 2;
    const auto* data = reinterpret_cast<const Narrow*>(b.data);
    narrowTiles<Rows, 1>(narrowTiles<Rows, kVectors>(0, n, k, a, data, b.rowStride, c), n, k, a, data,
                         b.rowStride, c);
  }

  template <class Narrow>
  static bool halveTo(int64_t count, const T* from, Narrow* to) {
    using Bits = VectorOf<uint32_t, kLanes>;
    Bits lost = {};
    for (int64_t at = 0; at < count; at += kLanes) {
      Vector wide = load(from + at);
      VectorOf<Narrow, kLanes> narrow;
      if constexpr (__is_same(Narrow, uint16_t))
        narrow = __builtin_convertvector(__builtin_bit_cast(Bits, wide) >> 16, decltype(narrow));
      else
        narrow = __builtin_convertvector(wide, decltype(narrow));
      __builtin_memcpy(to + at, &narrow, sizeof narrow);
      lost |= __builtin_bit_cast(Bits, wide) ^ __builtin_bit_cast(Bits, loadWidened(to + at));
    }
    return __builtin_reduce_or(lost) == 0;
  }

public:
  static bool halve(int64_t count, const T* from, DType dtype, uint16_t* to) {
    return dtype == DType::BFloat16 ? halveTo(count, from, to)
                                    : halveTo(count, from, reinterpret_cast<_Float16*>(to));
  }

  static void multiplyNarrow(int64_t m, int64_t n, int64_t k, const MatrixView<T>& a, const NarrowView& b,
                             T* c, int64_t cRowStride, bool accumulate) {
    auto run = [&]<class Narrow>() {
      static constexpr decltype(&narrowRows<1, Narrow>) kByRows[kNarrowRows] = {
          narrowRows<1, Narrow>, narrowRows<2, Narrow>, narrowRows<3, Narrow>, narrowRows<4, Narrow>};
      kByRows[m - 1](n, k, a, b, {c, cRowStride, accumulate});
    };
    b.dtype == DType::Float16    ? run.template operator()<_Float16>()
    : b.dtype == DType::BFloat16 ? run.template operator()<uint16_t>()
    : b.dtype == DType::Int8     ? run.template operator()<int8_t>()
                                 : run.template operator()<uint8_t>();
  }

  static constexpr Routines<T> stridedRoutines() {
    return {kLanes, kPanelWidth, vectorsFor(1) * kLanes, multiply<MatrixView<T>>, nullptr, copy, nullptr};
  }
  static constexpr Routines<T> routines() {
    Routines<T> all = stridedRoutines();
    all.dots = dots;
    all.multiplyGathered = multiply<GatheredView<T>>;
    return all;
  }
};

/// For a CPU with that many vector registers of that many bytes.
template <int Bytes, int Registers>
constexpr InstructionSet makeInstructionSet() {
  return {Tiles<float, Bytes, Registers>::routines(), Tiles<double, Bytes, Registers>::routines(),
          Tiles<float, Bytes, Registers>::multiplyNarrow, Tiles<float, Bytes, Registers>::halve};
}

} // namespace
} // namespace tensorspool::runtime::products
