// Reflections reduce a matrix to a real band, and rotations reduce that to a diagonal (Golub and Van Loan,
// chapter 8).
#include "Decompositions.h"

#include "Products.h"
#include "Reflections.h"
#include "Rotations.h"
#include "common/WideVectors.h"

#include <numeric>

namespace tensorspool::runtime {
namespace {

constexpr int64_t kMostJacobiColumns = 15;

/// Divides by a power of two, so that the largest element is about 1, and returns it. Nothing if one is not
/// finite.
template <class T>
std::optional<double> normalise(Tensor& matrix) {
  using Real = RealOf<T>;
  std::span parts(matrix.data<Real>(), matrix.bytes() / sizeof(Real));
  Real largest = 0;
  for (Real part : parts)
    largest = maximum(largest, std::abs(part));
  if (!std::isfinite(largest))
    return std::nullopt;
  int power = largest == 0 ? 0 : std::min(std::ilogb(largest), std::numeric_limits<Real>::max_exponent - 2);
  for (Real factor = std::ldexp(Real(1), -power); Real& part : parts)
    part *= factor;
  return std::ldexp(1.0, power);
}

template <class T>
Band bandOf(int64_t n) {
  return {std::vector<double>(n), std::vector<double>(n), std::numeric_limits<RealOf<T>>::epsilon()};
}

/// row -= a x + b y, with x and y conjugated if that is asked for.
template <bool Conjugated, class T>
[[gnu::always_inline]] inline void subtractMultiples(T* __restrict row, T a, const T* __restrict x, T b,
                                                     const T* __restrict y, int64_t length) {
#pragma clang loop interleave_count(1) unroll(disable)
  for (int64_t i = 0; i < length; ++i)
    row[i] -= times(a, Conjugated ? conjugate(x[i]) : x[i]) + times(b, Conjugated ? conjugate(y[i]) : y[i]);
}

/// Overwrites the lower triangle of a[n, n] with that of H a Hᴴ. `w` has room for a row.
template <class T>
[[gnu::always_inline]] inline void reflectBothSides(T* a, int64_t n, int64_t stride, const T* v, T scale,
                                                    T* w) {
  // What the upper triangle adds to a v is gathered as its conjugate.
  for (int64_t i = 0; i < n; ++i) {
    const T* row = a + i * stride;
    w[i] = conjugate(dotOf<false>(row, v, i) + std::real(row[i]) * v[i]);
    subtractMultiple(w, -conjugate(v[i]), row, i);
  }
  for (int64_t i = 0; i < n; ++i)
    w[i] = conjugate(times(w[i], scale));
  subtractMultiple(w, T(std::real(times(scale, dotOf<true>(v, w, n))) / 2), v, n);
  for (int64_t i = 0; i < n; ++i)
    subtractMultiples<true>(a + i * stride, w[i], v, v[i], w, i + 1);
}

/// Reduces a[m, n], with m >= n, to an upper bidiagonal matrix. `right` leaves out the first column.
template <class T>
Band bidiagonalise(T* a, int64_t m, int64_t n, Reflections<T>& left, Reflections<T>& right) {
  Band band = bandOf<T>(n);
  Tensor scratch(dtypeFor<T>(), {3, m});
  T *sums = scratch.data<T>(), *conjugates = sums + m, *across = conjugates + m;
  for (int64_t i = 0; i < m; ++i)
    left.vector(0)[i] = a[i * n];
  for (int64_t k = 0;; ++k) {
    band.diagonal[k] = left.make(k);
    int64_t width = n - k - 1, height = m - k;
    if (width == 0)
      return band;
    T *corner = a + k * n + k + 1, *u = left.vector(k) + k, *v = right.vector(k) + k;
    for (int64_t i = 0; i < height; ++i)
      conjugates[i] = times(left.scale(k), conjugate(u[i]));
    multiplyMatrices<T>(1, width, height, {conjugates, height, 1}, {corner, n, 1}, sums, width);
    for (int64_t j = 0; j < width; ++j)
      v[j] = conjugate(corner[j] - sums[j]);
    band.beside[k] = right.make(k);
    for (int64_t j = 0; j < width; ++j)
      across[j] = conjugate(v[j]);
    // Each row gets both reflections while it is in the cache.
    parallelFor(height - 1, 16 + width * sizeof(T) / 12, [&](int64_t begin, int64_t end) {
      widelyVectorised<RealOf<T>>([&] {
        T overlap = dotOf<false>(sums, v, width), scale = conjugate(right.scale(k));
        for (int64_t i = begin + 1; i <= end; ++i) {
          T *row = corner + i * n, ofSums = u[i];
          T ofAcross = times(scale, dotOf<false>(row, v, width) - times(ofSums, overlap));
          subtractMultiples<false>(row, ofSums, sums, ofAcross, across, width);
          left.vector(k + 1)[k + i] = row[0];
        }
      });
    });
  }
}

/// Sorts by selection, as TensorFlow does, which shows where values are equal.
template <class Before>
std::vector<int64_t> orderOf(const std::vector<double>& values, Before before) {
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  for (auto next = order.begin(); next != order.end(); ++next)
    std::iter_swap(next, std::min_element(next, order.end(), [&](int64_t i, int64_t j) {
                     return before(values[i], values[j]);
                   }));
  return order;
}

/// Writes the columns in that order, each with the sign of its element of `signs` if those are given.
template <class T>
void writeColumns(Basis& basis, const std::vector<int64_t>& order, const double* signs, T* to,
                  int64_t stride) {
  basis.settle();
  for (int64_t j = 0; j < std::ssize(order); ++j)
    for (int64_t i = 0; i < std::ssize(order); ++i)
      to[i * stride + j] =
          static_cast<RealOf<T>>(basis.at(i, order[j]) * (signs && signs[order[j]] < 0 ? -1 : 1));
}

} // namespace

template <class T>
bool Decompositions<T>::selfAdjoint(const T* given, int64_t n, T* values, T* vectors) {
  if (n == 1) {
    *values = std::real(*given);
    std::fill_n(vectors, vectors ? 1 : 0, T(1));
    return true;
  }
  Tensor work = Tensor::zeros(dtypeFor<T>(), {n + 1, n});
  T* a = work.data<T>();
  for (int64_t i = 0; i < n; ++i)
    std::copy_n(given + i * n, i + 1, a + i * n);
  std::optional<double> scale = normalise<T>(work);
  if (!scale)
    return false;
  Band band = bandOf<T>(n);
  Reflections<T> reflections(n - 1, n - 1);
  for (int64_t k = 0; k + 1 < n; ++k) {
    T* v = reflections.vector(k);
    for (int64_t i = k + 1; i < n; ++i)
      v[i - 1] = a[i * n + k];
    band.beside[k] = reflections.make(k);
    widelyVectorised<RealOf<T>>([&] {
      reflectBothSides(a + (k + 1) * (n + 1), n - k - 1, n, v + k, reflections.scale(k), a + n * n);
    });
  }
  for (int64_t k = 0; k < n; ++k)
    band.diagonal[k] = std::real(a[k * (n + 1)]);
  Basis basis(dtypeFor<RealOf<T>>(), vectors ? n : 0);
  if (!diagonaliseSymmetric(band, basis))
    return false;
  std::vector<int64_t> order = orderOf(band.diagonal, std::less());
  for (int64_t k = 0; k < n; ++k)
    values[k] = static_cast<RealOf<T>>(band.diagonal[order[k]] * *scale);
  if (vectors) {
    writeColumns(basis, order, nullptr, vectors, n);
    reflections.undo(vectors + n, n, n);
  }
  return true;
}

template <class T>
bool Decompositions<T>::singular(const T* given, int64_t rows, int64_t columns,
                                 const SingularParts<T>& parts) {
  if (columns <= kMostJacobiColumns)
    return singularByJacobi(given, rows, columns, parts);
  // A wide matrix is decomposed as its adjoint.
  bool isWide = rows < columns;
  int64_t m = std::max(rows, columns), n = std::min(rows, columns);
  Tensor work(dtypeFor<T>(), {m, n});
  T* a = work.data<T>();
  for (int64_t i = 0; i < m; ++i)
    for (int64_t j = 0; j < n; ++j)
      a[i * n + j] = isWide ? conjugate(given[j * m + i]) : given[i * n + j];
  std::optional<double> scale = normalise<T>(work);
  if (!scale)
    return false;
  // A tall one first becomes a triangle, which products do quickly.
  int64_t height = m >= 2 * n ? n : m;
  Reflections<T> outer(height < m ? n : 0, m), left(n, height), right(n - 1, n - 1);
  if (height < m) {
    Tensor triangle = Tensor::zeros(dtypeFor<T>(), {n, n});
    outer.factor(a, n, triangle.data<T>());
    std::copy_n(triangle.data<T>(), n * n, a);
  }
  Band band = bidiagonalise(a, height, n, left, right);
  Basis leftBasis(dtypeFor<RealOf<T>>(), parts.u ? n : 0), rightBasis(dtypeFor<RealOf<T>>(), parts.u ? n : 0);
  if (!diagonaliseBidiagonal(band, leftBasis, rightBasis))
    return false;
  std::vector<int64_t> order =
      orderOf(band.diagonal, [](double x, double y) { return std::abs(x) > std::abs(y); });
  for (int64_t k = 0; k < n; ++k)
    parts.values[k] = static_cast<RealOf<T>>(std::abs(band.diagonal[order[k]]) * *scale);
  if (!parts.u)
    return true;
  T *u = isWide ? parts.v : parts.u, *v = isWide ? parts.u : parts.v;
  int64_t width = parts.full ? m : n;
  writeColumns(leftBasis, order, band.diagonal.data(), u, width);
  for (int64_t k = n; k < width; ++k)
    u[k * width + k] = 1;
  left.undo(u, std::min(width, height), width);
  outer.undo(u, width, width);
  writeColumns(rightBasis, order, nullptr, v, n);
  right.undo(v + n, n, n);
  return true;
}

template struct Decompositions<float>;
template struct Decompositions<double>;
template struct Decompositions<Complex64>;
template struct Decompositions<Complex128>;

} // namespace tensorspool::runtime
