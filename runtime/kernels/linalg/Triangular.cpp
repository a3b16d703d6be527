// TensorFlow's kernels round each product before they add it.
#pragma STDC FP_CONTRACT OFF
#include "Triangular.h"

#include "Matrices.h"
#include "common/Copy.h"

#include <numeric>

namespace tensorspool::runtime {
namespace {

/// TensorFlow works in blocks beyond these orders, and rounds in ways of its own.
constexpr int64_t kSmallElimination = 16, kSmallCholesky = 31;

int64_t halfOf(int64_t n) { return (n / 2 + 7) / 8 * 8; }

template <class T>
[[gnu::always_inline]] inline void substitute(Triangle<T> a, int64_t n, T* x, int64_t width, int64_t stride) {
  auto entry = [=](int64_t i, int64_t j) {
    T value = *cornerOf(a.matrix, i, j).data;
    return a.isConjugated ? conjugate(value) : value;
  };
  for (int64_t step = 0; step < n; ++step) {
    int64_t i = a.isLower ? step : n - 1 - step, first = a.isLower ? 0 : i + 1, done = 0;
    T *row = x + i * stride, scale = a.hasUnitDiagonal ? T(1) : T(1) / entry(i, i);
    auto solveColumns = [&]<int Count>() __attribute__((always_inline)) {
      for (; done + Count <= width; done += Count) {
        T rest[Count];
        std::memcpy(rest, row + done, sizeof rest);
#pragma clang loop unroll(disable) vectorize(disable)
        for (int64_t j = first; j < first + step; ++j) {
          T factor = entry(i, j);
#pragma clang loop unroll(full)
          for (int column = 0; column < Count; ++column)
            rest[column] -= times(factor, x[j * stride + done + column]);
        }
#pragma clang loop unroll(full)
        for (int column = 0; column < Count; ++column)
          row[done + column] = kIsComplex<T> && a.hasUnitDiagonal ? rest[column] : times(rest[column], scale);
      }
    };
    solveColumns.template operator()<128 / sizeof(T)>();
    solveColumns.template operator()<32 / sizeof(T)>();
    solveColumns.template operator()<1>();
  }
}

template <class T>
void solveByHalves(Triangle<T> a, int64_t n, T* x, int64_t width, int64_t stride) {
  if (n <= kSmallElimination)
    return vectorised<RealOf<T>>([&] { substitute(a, n, x, width, stride); });
  int64_t half = halfOf(n), first = a.isLower ? 0 : half, second = half - first,
          count = a.isLower ? half : n - half;
  solveByHalves(a.from(first), count, x + first * stride, width, stride);
  subtractProduct<T>(n - count, width, count, cornerOf(a.matrix, second, first), a.isConjugated,
                     {x + first * stride, stride, 1}, x + second * stride, stride);
  solveByHalves(a.from(second), n - count, x + second * stride, width, stride);
}

/// Adds neighbours `Lanes / 2` apart, and so on down, as the sum of a vector's lanes is taken.
template <int Lanes, class T>
[[gnu::always_inline]] inline T sumOfLanes(T (&lanes)[Lanes]) {
#pragma clang loop unroll(full)
  for (int width = Lanes / 2; width > 0; width /= 2)
    for (int lane = 0; lane < width; ++lane)
      lanes[lane] += lanes[lane + width];
  return lanes[0];
}

/// TensorFlow adds whole vectors, and then the rest. The last of an odd number of rows has half a vector
/// between those, and a lone row has its vectors added from the last.
enum class Row : uint8_t { Usual, OddOneOut, Lone };

/// The sum of x[i] conj(y[i]) in TensorFlow's order.
template <class T>
[[gnu::always_inline]] inline T orderedDot(const T* x, const T* y, int64_t length, Row row) {
  T sum = 0;
  int64_t done = 0;
  auto addVectors = [&]<int Lanes>() __attribute__((always_inline)) {
    if (done + Lanes > length)
      return;
    T lanes[Lanes] = {};
    int64_t count = (length - done) / Lanes;
#pragma clang loop unroll(disable) vectorize(disable)
    for (int64_t step = 0; step < count; ++step) {
      int64_t first = done + Lanes * (row == Row::Lone ? count - 1 - step : step);
#pragma clang loop unroll(full)
      for (int lane = 0; lane < Lanes; ++lane)
        lanes[lane] += times(x[first + lane], conjugate(y[first + lane]));
    }
    done += count * Lanes;
    sum += sumOfLanes(lanes);
  };
  addVectors.template operator()<32 / sizeof(T)>();
  if (row == Row::OddOneOut)
    addVectors.template operator()<16 / sizeof(T)>();
#pragma clang loop unroll(disable) vectorize(disable)
  for (; done < length; ++done)
    sum += times(x[done], conjugate(y[done]));
  return sum;
}

template <class T>
[[gnu::always_inline]] inline bool factorSmallCholesky(MatrixView<T> a, T* l, int64_t n) {
  for (int64_t k = 0; k < n; ++k) {
    T* top = l + k * n;
    auto pivot = std::real(*cornerOf(a, k, k).data) - std::real(orderedDot(top, top, k, Row::Usual));
    if (pivot <= 0)
      return false;
    top[k] = pivot = std::sqrt(pivot);
    for (int64_t i = k + 1; i < n; ++i) {
      Row row = i < n - 1 || (n - k) % 2 ? Row::Usual : i == k + 1 ? Row::Lone : Row::OddOneOut;
      l[i * n + k] = (*cornerOf(a, i, k).data - orderedDot(l + i * n, top, k, row)) / pivot;
      top[i] = 0;
    }
  }
  return true;
}

/// Overwrites the upper triangle of `a` with U, where a = Uᴴ U. The lower one is spoilt.
template <class T>
bool factorUpper(T* a, int64_t n, int64_t stride) {
  if (n <= kSmallElimination) {
    T l[kSmallElimination * kSmallElimination];
    if (!vectorised<RealOf<T>>([&] { return factorSmallCholesky<T>({a, 1, stride}, l, n); }))
      return false;
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = i; j < n; ++j)
        a[i * stride + j] = l[j * n + i];
    return true;
  }
  constexpr int64_t kBand = 96;
  int64_t half = halfOf(n), rest = n - half;
  if (!factorUpper(a, half, stride))
    return false;
  Triangular<T>::solve(Triangle<T>{{a, stride, 1}, false}.adjoint(), half, a + half, rest, stride);
  for (int64_t i = half; i < n; i += kBand)
    subtractProduct<T>(std::min(kBand, n - i), n - i, half, {a + i, 1, stride}, true, {a + i, stride, 1},
                       a + i * stride + i, stride);
  return factorUpper(a + half * stride + half, rest, stride);
}

template <class T>
struct Elimination {
  /// Factors the columns [left, right), from row `left` down. Rows change places along their whole length.
  void run(int64_t left, int64_t right) {
    if (right - left <= (n <= kSmallElimination ? n : 8))
      return vectorised<RealOf<T>>([&] { runStepByStep(left, right); });
    int64_t middle = left + halfOf(right - left);
    run(left, middle);
    T* beside = a + left * n + middle;
    Triangular<T>::solve({{a + left * n + left, n, 1}, true, false, true}, middle - left, beside,
                         right - middle, n);
    subtractProduct<T>(n - middle, right - middle, middle - left, {a + middle * n + left, n, 1}, false,
                       {beside, n, 1}, a + middle * n + middle, n);
    run(middle, right);
  }

  [[gnu::always_inline]] void runStepByStep(int64_t left, int64_t right) {
    for (int64_t k = left; k < right; ++k) {
      T* top = a + k * n;
      int64_t best = k;
      auto largest = std::abs(top[k]);
      for (int64_t i = k + 1; i < n; ++i) {
        T value = a[i * n + k];
        // The bound spares most complex numbers a square root.
        if (std::abs(std::real(value)) + std::abs(std::imag(value)) > largest && std::abs(value) > largest)
          largest = std::abs(value), best = i;
      }
      if (best != k) {
        std::swap_ranges(top, top + n, a + best * n);
        std::swap(order[k], order[best]);
        isOdd = !isOdd;
      }
      T pivot = top[k];
      for (T *row = top + n, *end = a + n * n; row < end; row += n) {
        if (pivot != T(0))
          row[k] /= pivot;
        subtractMultiple(row + k + 1, row[k], top + k + 1, right - k - 1);
      }
    }
  }

  T* a;
  int64_t* order;
  int64_t n;
  bool isOdd = false;
};

} // namespace

template <class T>
void Triangular<T>::solve(Triangle<T> a, int64_t n, T* x, int64_t width, int64_t stride) {
  constexpr int64_t kUnit = 32;
  if (width < 4 * kUnit)
    return solveByHalves(a, n, x, width, stride);
  parallelFor((width + kUnit - 1) / kUnit, n * n * kUnit / 8, [&](int64_t begin, int64_t end) {
    solveByHalves(a, n, x + begin * kUnit, std::min(width, end * kUnit) - begin * kUnit, stride);
  });
}

template <class T>
bool Triangular<T>::factorCholesky(const T* a, T* l, int64_t n) {
  if (n <= kSmallCholesky)
    return vectorised<RealOf<T>>([&] { return factorSmallCholesky<T>({a, n, 1}, l, n); });
  // The transpose has the columns of L as its rows. They lie an odd number of cache lines apart, as they
  // would otherwise compete for a few places in the cache.
  constexpr int64_t kLine = 64 / sizeof(T);
  int64_t stride = ((n + kLine - 1) / kLine | 1) * kLine;
  Tensor work(dtypeFor<T>(), {n, stride});
  T* upper = work.data<T>();
  auto forEachBand = [&](auto body) {
    parallelFor((n + 15) / 16, 16 * n, [&](int64_t begin, int64_t end) {
      for (int64_t top = 16 * begin; top < std::min(n, 16 * end); top += 16)
        body(top, std::min<int64_t>(16, n - top));
    });
  };
  forEachBand([&](int64_t top, int64_t rows) {
    for (int64_t i = top; i < top + rows; ++i)
      std::fill_n(upper + i * stride, top, T(0));
    for (int64_t j = top; j < n; ++j)
      for (int64_t i = top; i < top + rows; ++i)
        upper[i * stride + j] = a[j * n + i];
  });
  if (!factorUpper(upper, n, stride))
    return false;
  forEachBand([&](int64_t top, int64_t rows) {
    for (int64_t i = top; i < top + rows; ++i) {
      for (int64_t j = 0; j <= i; ++j)
        l[i * n + j] = upper[j * stride + i];
      std::fill(l + i * n + i + 1, l + i * n + n, T(0));
    }
  });
  return true;
}

template <class T>
bool Triangular<T>::factorLowerUpper(T* a, int64_t* order, int64_t n) {
  std::iota(order, order + n, 0);
  Elimination<T> elimination{a, order, n};
  elimination.run(0, n);
  return elimination.isOdd;
}

template struct Triangular<float>;
template struct Triangular<double>;
template struct Triangular<Complex64>;
template struct Triangular<Complex128>;

} // namespace tensorspool::runtime
