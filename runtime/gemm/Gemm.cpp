// Chooses how a product is computed, and cuts it up for caches and threads.
#include "Routines.h"
#include "tensorspool/runtime/Shape.h"
#include "tensorspool/runtime/Threads.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

namespace tensorspool::runtime {
namespace products {

const InstructionSet*& instructionSet() {
  static const InstructionSet* chosen = [] {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("x86-64-v4"))
      return &kAvx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c"))
      return &kAvx2;
#endif
    return &kBaseline;
  }();
  return chosen;
}

namespace {

/// A block of one panel of b stays in the first-level cache, and a block of a in the second.
constexpr int64_t kPanelBytes = 32 << 10, kMostDepth = 256, kBlockRows = 32 * kTileRows;
/// Threads take whole multiples of this many rows.
constexpr int64_t kRowUnit = 2 * kTileRows;
/// Weights stay in the cache of the core that reads them, so a far smaller piece pays than for other kernels.
constexpr int64_t kSmallestGemvPiece = 2000;
/// Past this many cycles for each thread, there are more cells than threads, so that a slow one holds up no
/// other.
constexpr int64_t kLongCell = 8'000'000;
/// Fetching a row of a or a column of b takes as long as this many of their products.
constexpr double kReadCost = 16;
/// Up to this height, b is read too few times for a copy of it to pay.
constexpr int64_t kLow = 3;
/// The transpose of so much of a stays in the second-level cache.
constexpr int64_t kMostTransposedRows = 48, kMostTransposedDepth = 2048;
constexpr int64_t kShortestSlice = 512, kMostSlicedElements = 1 << 15, kLeastSlicedWork = 1 << 16;
/// Weights past this size lie outside the cores' own caches, and a product of few rows waits for them.
constexpr int64_t kNearBytes = 1 << 20, kMostFetchingRows = 16 * kTileRows, kFetchedBytes = 16 << 10;

template <class T>
const Routines<T>& currentRoutines() {
  if constexpr (std::is_same_v<T, float>)
    return instructionSet()->floats;
  else
    return instructionSet()->doubles;
}

template <class T>
class Storage {
public:
  explicit Storage(int64_t count) : bytes_(count * sizeof(T)), data_(static_cast<T*>(allocate(bytes_))) {}
  Storage(const Storage&) = delete;
  ~Storage() { deallocate(data_, bytes_); }
  T* data() const { return data_; }

private:
  int64_t bytes_;
  T* data_;
};

template <class T>
struct Packed final : Object {
  Packed(int64_t k, int64_t n)
      : k(k), n(n), routines(currentRoutines<T>()), width(n == 1 ? 1 : routines.panelWidth),
        storage(divideUp(n, width) * width * k) {}

  const int64_t k, n;
  const Routines<T>& routines;
  const int64_t width;
  Storage<T> storage;
  mutable std::atomic<bool> backwards = false;
};

template <class T, class Left = MatrixView<T>>
struct Product {
  const Routines<T>& routines;
  int64_t m, n, k;
  Left a;
  /// One of these describes b: panels if it is read where it lies, else a matrix to copy panels from.
  Panels<T> panels;
  MatrixView<T> b;
  Output<T> c;
  /// Whether to start from the last columns, which the previous product left in the cache.
  bool backwards = false;

  Panels<T> panelsFrom(int64_t row, int64_t column) const {
    int64_t panel = column >> std::countr_zero<uint64_t>(routines.panelWidth);
    return {panels.data + panel * panels.panelStride + row * panels.rowStride, panels.rowStride,
            panels.panelStride};
  }

  Output<T> outputFrom(int64_t row, int64_t column, int64_t depth) const {
    return {c.data + row * c.rowStride + column, c.rowStride, c.accumulate || depth > 0};
  }

  void multiply(int64_t rows, int64_t columns, int64_t depth, const Left& left, const Panels<T>& right,
                const Output<T>& output) const {
    if constexpr (std::is_same_v<Left, GatheredView<T>>)
      routines.multiplyGathered(rows, columns, depth, left, right, output);
    else
      routines.multiply(rows, columns, depth, left, right, output);
  }

  /// A few rows times b, at the speed that b can be read.
  void stream(int64_t left, int64_t right) const {
    int64_t width = routines.widestTile;
    for (int64_t done = 0, count = divideUp(right - left, width); done < count; ++done) {
      int64_t j = left + (backwards ? count - 1 - done : done) * width;
      multiply(m, std::min(width, right - j), k, a, panelsFrom(0, j), outputFrom(0, j, 0));
    }
  }

  /// A few tiles of rows times packed weights that come from far. Only the first tile would ask for memory,
  /// so each one fetches its share of the next block.
  void fetchingAhead(int64_t left, int64_t right) const {
    constexpr int64_t kLine = 64 / sizeof(T);
    int64_t width = routines.panelWidth, tiles = divideUp(m, kTileRows);
    int64_t depth = divideUp(k, divideUp(k, kFetchedBytes / sizeof(T) / width)),
            share = divideUp(depth * width, tiles * kLine) * kLine;
    for (int64_t done = 0, count = divideUp(right - left, width); done < count; ++done)
      for (int64_t p = 0, j = left + (backwards ? count - 1 - done : done) * width; p < k; p += depth) {
        Panels<T> block = panelsFrom(p, j);
        int64_t steps = std::min(depth, k - p);
        const T* next = p + steps < k || done + 1 == count
                            ? block.data + steps * width
                            : panelsFrom(0, backwards ? j - width : j + width).data;
        for (int64_t tile = 0; tile < tiles; ++tile) {
          for (int64_t at = tile * share; at < (tile + 1) * share; at += kLine)
            __builtin_prefetch(next + at, 0, 2);
          int64_t top = m * tile / tiles;
          multiply(m * (tile + 1) / tiles - top, std::min(width, right - j), steps, from(a, top, p), block,
                   outputFrom(top, j, p));
        }
      }
  }

  void inBlocks(int64_t top, int64_t bottom, int64_t left, int64_t right) const {
    alignas(64) T panel[kPanelBytes / sizeof(T)];
    int64_t width = routines.panelWidth;
    // Short rows that lie close together leave room in the cache for more of them.
    int64_t apart = panels.data && panels.rowStride > 0 ? std::min(panels.rowStride, width) : width;
    int64_t depth = divideUp(k, divideUp(k, std::min<int64_t>(apart < width ? 2 * kMostDepth : kMostDepth,
                                                              std::size(panel) / apart)));
    // Long strides along k would miss the cache at every step, once for each panel.
    std::optional<Storage<T>> aCopy;
    constexpr bool kIsStrided = std::is_same_v<Left, MatrixView<T>>;
    if constexpr (kIsStrided)
      if (std::abs(a.columnStride) > 32 && k > 32 && n > 4 * width)
        aCopy.emplace((kBlockRows + kRowUnit) * depth);

    for (int64_t p = 0; p < k; p += depth) {
      int64_t steps = std::min(depth, k - p);
      for (int64_t i = top, rows = 0; i < bottom; i += rows) {
        rows = bottom - i < kBlockRows + kRowUnit ? bottom - i : kBlockRows;
        Left block = from(a, i, p);
        if constexpr (kIsStrided)
          if (aCopy) {
            routines.copy(rows, steps, block, aCopy->data(), steps);
            block = {aCopy->data(), steps, 1};
          }
        for (int64_t done = 0, count = divideUp(right - left, width); done < count; ++done) {
          int64_t j = left + (backwards ? count - 1 - done : done) * width,
                  columns = std::min(width, right - j);
          if (!panels.data)
            routines.copy(steps, columns, from(b, p, j), panel, width);
          multiply(rows, columns, steps, block, panels.data ? panelsFrom(p, j) : Panels<T>{panel, width, 0},
                   outputFrom(i, j, p));
        }
      }
    }
  }

  /// Each thread reads the rows of a and the columns of b that its cell needs, so cells are best square.
  void inGrid(int64_t cycles) const {
    int64_t units = m / kRowUnit, panelCount = divideUp(n, routines.panelWidth);
    int64_t threads = std::clamp<int64_t>(cycles / kSmallestPiece, 1, threadCount());
    int64_t cells = threads > 1 && cycles / threads > kLongCell ? 4 * threads : threads;
    int64_t down = 1, across = 1;
    double least = INFINITY;
    for (int64_t parts = 1; parts <= std::min(cells, units); ++parts) {
      int64_t others = std::min(cells / parts, panelCount);
      double rows = divideUp(units, parts) * kRowUnit,
             columns = divideUp(panelCount, others) * routines.panelWidth;
      if (double time = rows * columns + kReadCost * (rows + columns); time < least)
        std::tie(least, down, across) = std::tuple(time, parts, others);
    }
    parallelFor(down * across, cycles / (down * across) + 1, [&](int64_t begin, int64_t end) {
      // On one thread, cutting it up would only read the factors more often.
      if (end - begin == down * across)
        return inBlocks(0, m, 0, n);
      auto rowAt = [&](int64_t part) { return part == down ? m : part * units / down * kRowUnit; };
      auto columnAt = [&](int64_t part) {
        return std::min(part * panelCount / across * routines.panelWidth, n);
      };
      for (int64_t cell = begin; cell < end; ++cell)
        inBlocks(rowAt(cell / across), rowAt(cell / across + 1), columnAt(cell % across),
                 columnAt(cell % across + 1));
    });
  }

  void run() const {
    // Two multiply-adds a cycle, or one vector of b from the second-level cache.
    auto cycles = [&](int64_t rows, int64_t columns) {
      return std::max<int64_t>(rows, 2) * divideUp(columns, routines.lanes) * k / 2;
    };
    if (m >= 2 * kRowUnit && (m > kMostFetchingRows || m > n || n <= routines.panelWidth))
      return inGrid(cycles(m, n));
    bool streams = m <= kLow && panels.data;
    int64_t unit = streams ? routines.widestTile : routines.panelWidth;
    bool isFar = panels.rowStride == routines.panelWidth && m <= kMostFetchingRows &&
                 n * k * int64_t{sizeof(T)} > kNearBytes;
    auto body = [*this, unit, streams, isFar](int64_t begin, int64_t end) {
      int64_t left = begin * unit, right = std::min(end * unit, n);
      streams ? stream(left, right) : isFar ? fetchingAhead(left, right) : inBlocks(0, m, left, right);
    };
    parallelFor(divideUp(n, unit), cycles(m, unit), body, std::min(m * kSmallestGemvPiece, kSmallestPiece));
  }
};

/// For each of the m rows of a, its dot products with the n rows of `rows`. Both are contiguous along k.
template <class T>
void dotProducts(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> rows, Output<T> c,
                 int64_t cColumnStride) {
  constexpr int64_t kUnit = 16;
  const Routines<T>& routines = currentRoutines<T>();
  auto body = [=, dots = routines.dots](int64_t begin, int64_t end) {
    for (int64_t j = begin * kUnit; j < std::min(end * kUnit, n); j += kUnit)
      for (int64_t i = 0; i < m; ++i)
        dots(std::min(kUnit, n - j), k, a.data + i * a.rowStride, rows.data + j * rows.rowStride,
             rows.rowStride, {c.data + i * c.rowStride + j * cColumnStride, cColumnStride, c.accumulate});
  };
  parallelFor(divideUp(n, kUnit), m * kUnit * (k / routines.lanes + 2), body, 2 * kSmallestGemvPiece);
}

/// True if there is nothing to multiply, and c is then complete.
template <class T>
bool isEmpty(int64_t m, int64_t n, int64_t k, Output<T> c) {
  if (k == 0 && n > 0 && !c.accumulate)
    for (int64_t i = 0; i < m; ++i)
      std::fill_n(c.data + i * c.rowStride, n, 0);
  return m == 0 || n == 0 || k == 0;
}

/// Whether everything fits the first-level cache, and is too little work for threads.
bool isSmall(int64_t m, int64_t n, int64_t k) { return n * k <= 4096 && m * n * k <= 65536; }

template <class T>
MatrixView<T> transposed(MatrixView<T> matrix) {
  return {matrix.data, matrix.columnStride, matrix.rowStride};
}

/// For few rows and a transposed b. The transpose of the product reads b where it lies, and only a and the
/// result, which are far smaller, are turned over.
template <class T>
void multiplyTransposes(const Routines<T>& routines, int64_t m, int64_t n, int64_t k, MatrixView<T> a,
                        MatrixView<T> b, T* c, int64_t cRowStride) {
  constexpr int64_t kColumns = 8 * kRowUnit;
  int64_t width = divideUp(m, routines.lanes) * routines.lanes;
  alignas(64) T onStack[kPanelBytes / sizeof(T)];
  std::optional<Storage<T>> onHeap;
  T* turned = k * width <= std::ssize(onStack) ? onStack : onHeap.emplace(k * width).data();
  if (width > m)
    std::fill_n(turned, k * width, 0);
  routines.copy(k, m, transposed(a), turned, width);
  parallelFor(divideUp(n, kColumns), kColumns * width / routines.lanes * k / 2,
              [&](int64_t begin, int64_t end) {
                alignas(64) T sums[kColumns * kMostTransposedRows];
                for (int64_t j = begin * kColumns; j < std::min(end * kColumns, n); j += kColumns) {
                  int64_t columns = std::min(kColumns, n - j);
                  routines.multiply(columns, width, k, from(transposed(b), j, 0),
                                    {turned, width, routines.panelWidth}, {sums, width, false});
                  routines.copy(m, columns, {sums, 1, width}, c + j, cRowStride);
                }
              });
}

/// Reads b in place, unless each block of it is read often enough for a copy to pay.
template <class T, class Left>
void multiplyWhole(const Routines<T>& routines, int64_t m, int64_t n, int64_t k, Left a, MatrixView<T> b,
                   Output<T> c) {
  Product<T, Left> product{routines, m, n, k, a, {b.data, b.rowStride, routines.panelWidth}, b, c};
  if (b.columnStride == 1 && isSmall(m, n, k))
    return product.multiply(m, n, k, a, product.panels, c);
  if constexpr (std::is_same_v<Left, MatrixView<T>>)
    if (b.columnStride != 1 && b.rowStride == 1 && !c.accumulate && m <= kMostTransposedRows && n >= 4 * m &&
        k >= 64 && k <= kMostTransposedDepth && 2 * m >= routines.lanes - 2)
      return multiplyTransposes(routines, m, n, k, a, b, c.data, c.rowStride);
  if (b.columnStride != 1 || (m > kTileRows && std::abs(b.rowStride) > 2 * routines.panelWidth))
    product.panels = {};
  product.run();
}

/// For a small result and a long k, as in the gradient of weights. Threads take slices of k, and so read only
/// their own rows of the batch. The slices do not depend on the number of threads, so neither does the
/// rounding.
template <class T, class Left>
void multiplyInSlices(const Routines<T>& routines, int64_t m, int64_t n, int64_t k, Left a, MatrixView<T> b,
                      Output<T> c) {
  constexpr int64_t kMostSlices = 16;
  auto slices = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(k / kShortestSlice, kMostSlices)));
  Storage<T> sums(slices * m * n);
  parallelFor(slices, k / slices * m * divideUp(n, routines.lanes) / 2, [&](int64_t begin, int64_t end) {
    for (int64_t slice = begin; slice < end; ++slice) {
      int64_t first = k * slice / slices;
      multiplyWhole(routines, m, n, k * (slice + 1) / slices - first, from(a, 0, first), from(b, first, 0),
                    {sums.data() + slice * m * n, n, false});
    }
  });
  std::array<T, kMostSlices> ones;
  ones.fill(1);
  for (int64_t i = 0; i < m; ++i)
    currentRoutines<T>().multiply(1, n, slices, {ones.data(), 0, 1},
                                  {sums.data() + i * n, m * n, routines.panelWidth},
                                  {c.data + i * c.rowStride, c.rowStride, c.accumulate});
}

template <class T, class Left>
void multiplyUnpacked(const Routines<T>& routines, int64_t m, int64_t n, int64_t k, Left a, MatrixView<T> b,
                      Output<T> c) {
  bool isDeep = k >= 2 * kShortestSlice && k >= 4 * std::max(m, n) && m * n <= kMostSlicedElements &&
                m * n * k >= kLeastSlicedWork;
  isDeep ? multiplyInSlices(routines, m, n, k, a, b, c) : multiplyWhole(routines, m, n, k, a, b, c);
}

} // namespace
} // namespace products

using namespace products;

void shareProducts(int64_t count, int64_t cycles, RangeBody body) {
  if (cycles > 4 * kSmallestPiece && count > 0)
    if (int64_t threads = threadCount();
        count % threads != 0 && count < 8 * threads && cycles > 4 * kSmallestPiece * threads)
      return body(0, count);
  parallelFor(count, cycles, body);
}

template <class T>
void gemm(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c, int64_t cRowStride,
          bool accumulate) {
  Output<T> output{c, cRowStride, accumulate};
  if (isEmpty(m, n, k, output))
    return;
  const Routines<T>& routines = currentRoutines<T>();
  if (n == 1)
    b.columnStride = 1;
  if (a.columnStride == 1 && b.rowStride == 1 && k >= 8) {
    if (m <= 2 * kLow && m <= n)
      return dotProducts(m, n, k, a, transposed(b), output, 1);
    if (n <= kLow)
      return dotProducts(n, m, k, transposed(b), a, {c, 1, accumulate}, cRowStride);
  }
  if (n == 1 && m > 1 && a.rowStride == 1 && cRowStride == 1)
    return gemm(1, m, k, transposed(b), transposed(a), c, m, accumulate);
  multiplyUnpacked(routines, m, n, k, a, b, output);
}

template <class T>
void gemmGathered(int64_t m, int64_t n, int64_t k, GatheredView<T> a, MatrixView<T> b, T* c,
                  int64_t cRowStride, bool accumulate) {
  if (Output<T> output{c, cRowStride, accumulate}; !isEmpty(m, n, k, output))
    multiplyUnpacked(currentRoutines<T>(), m, n, k, a, b, output);
}

#if defined(__x86_64__)
bool multipliesPairs() { return instructionSet() == &kAvx512 && __builtin_cpu_supports("avx512bf16"); }

void gemmOfPairs(int64_t m, int64_t n, int64_t k, MatrixView<float> a, MatrixView<float> b, float* c,
                 int64_t cRowStride) {
  if (Output<float> output{c, cRowStride, false}; !isEmpty(m, n, k, output))
    multiplyUnpacked(kAvx512Pairs, m, n, k, a, b, output);
}
#else
bool multipliesPairs() { return false; }
void gemmOfPairs(int64_t, int64_t, int64_t, MatrixView<float>, MatrixView<float>, float*, int64_t) {
  std::abort();
}
#endif

template <class T>
Ref<Object> packRight(int64_t k, int64_t n, MatrixView<T> b) {
  Ref<Packed<T>> packed = make<Packed<T>>(k, n);
  int64_t width = packed->width;
  parallelFor(divideUp(n, width), k * width / 2, [&](int64_t begin, int64_t end) {
    for (int64_t j = begin * width; j < end * width; j += width)
      packed->routines.copy(k, std::min(width, n - j), from(b, 0, j), packed->storage.data() + j * k, width);
  });
  return packed;
}

template <class T>
void gemmPacked(int64_t m, MatrixView<T> a, const Object& object, T* c, int64_t cRowStride, bool accumulate) {
  const auto& packed = static_cast<const Packed<T>&>(object);
  int64_t n = packed.n, k = packed.k;
  if (n == 1)
    return gemm<T>(m, 1, k, a, {packed.storage.data(), 1, 1}, c, cRowStride, accumulate);
  Output<T> output{c, cRowStride, accumulate};
  if (isEmpty(m, n, k, output))
    return;
  Panels<T> panels{packed.storage.data(), packed.width, k * packed.width};
  if (isSmall(m, n, k))
    return packed.routines.multiply(m, n, k, a, panels, output);
  bool backwards = packed.backwards.load(std::memory_order_relaxed);
  packed.backwards.store(!backwards, std::memory_order_relaxed);
  Product<T>{packed.routines, m, n, k, a, panels, {}, output, backwards}.run();
}

void gemmNarrow(int64_t m, int64_t n, int64_t k, const MatrixView<float>& a, const NarrowView& b, float* c,
                int64_t cRowStride, bool accumulate) {
  instructionSet()->narrow(m, n, k, a, b, c, cRowStride, accumulate);
}

template void gemm(int64_t, int64_t, int64_t, MatrixView<float>, MatrixView<float>, float*, int64_t, bool);
template void gemm(int64_t, int64_t, int64_t, MatrixView<double>, MatrixView<double>, double*, int64_t, bool);
template void gemmGathered(int64_t, int64_t, int64_t, GatheredView<float>, MatrixView<float>, float*, int64_t,
                           bool);
template void gemmGathered(int64_t, int64_t, int64_t, GatheredView<double>, MatrixView<double>, double*,
                           int64_t, bool);
template Ref<Object> packRight(int64_t, int64_t, MatrixView<float>);
template Ref<Object> packRight(int64_t, int64_t, MatrixView<double>);
template void gemmPacked(int64_t, MatrixView<float>, const Object&, float*, int64_t, bool);
template void gemmPacked(int64_t, MatrixView<double>, const Object&, double*, int64_t, bool);

} // namespace tensorspool::runtime
