#include "Reflections.h"

#include "Products.h"

#include <numeric>

namespace tensorspool::runtime {
namespace {

/// Makes the reflections [first, last) from those columns of a[m, n], and writes those columns of r.
template <class T>
[[gnu::always_inline]] inline void reflectPanel(Reflections<T>& reflections, int64_t first, int64_t last,
                                                const T* a, T* r, int64_t m, int64_t n) {
  for (int64_t i = 0; i < m; ++i)
    for (int64_t k = first; k < last; ++k)
      reflections.vector(k)[i] = a[i * n + k];
  for (int64_t k = first; k < last; ++k) {
    T* v = reflections.vector(k);
    for (int64_t i = 0; i < k; ++i)
      r[i * n + k] = v[i];
    r[k * n + k] = reflections.make(k);
    for (int64_t later = k + 1; later < last; ++later) {
      T* column = reflections.vector(later) + k;
      subtractMultiple(column, times(reflections.scale(k), dotOf<true>(v + k, column, m - k)), v + k, m - k);
    }
  }
}

} // namespace

template <class T>
RealOf<T> Reflections<T>::make(int64_t k) {
  std::fill_n(vector(k), k, T(0));
  T *rest = vector(k) + k + 1, first = std::exchange(rest[-1], T(1));
  int64_t count = length_ - k - 1;
  return vectorised<RealOf<T>>([&] {
    using Limits = std::numeric_limits<RealOf<T>>;
    RealOf<T> below = std::real(dotOf<true>(rest, rest, count)), tiny = Limits::min();
    if (below <= tiny && std::norm(std::imag(first)) <= tiny) {
      scale(k) = 0;
      return std::real(first);
    }
    RealOf<T> norm = std::sqrt(std::norm(first) + below);
    // Squares that underflow would leave the reflection short of orthogonal.
    if (norm < std::sqrt(tiny) / Limits::epsilon())
      norm = std::accumulate(rest, rest + count, std::abs(first),
                             [](RealOf<T> sum, T x) { return std::hypot(sum, std::abs(x)); });
    RealOf<T> image = std::real(first) >= 0 ? -norm : norm;
    T factor = T(1) / (first - image);
#pragma clang loop interleave_count(1) unroll(disable)
    for (int64_t i = 0; i < count; ++i)
      rest[i] = times(rest[i], factor);
    scale(k) = conjugate((image - first) / image);
    return image;
  });
}

template <class T>
void Reflections<T>::applyBlock(int64_t first, int64_t last, bool inverse, T* x, int64_t width,
                                int64_t stride) const {
  int64_t count = last - first, length = length_ - first;
  if (width == 0)
    return;
  auto nth = [&](int64_t step) { return inverse ? count - 1 - step : step; };
  auto scaleOf = [&](int64_t index) {
    return inverse ? conjugate(scale(first + index)) : scale(first + index);
  };
  if (length * width <= 256 || width == 1) {
    T sums[256];
    return vectorised<RealOf<T>>([&] {
      for (int64_t step = 0; step < count; ++step) {
        int64_t k = first + nth(step);
        if (stride == 1) {
          const T* v = vector(k) + k;
          subtractMultiple(x + k, times(scaleOf(nth(step)), dotOf<true>(v, x + k, length_ - k)), v,
                           length_ - k);
          continue;
        }
        std::copy_n(x + k * stride, width, sums);
        for (int64_t i = k + 1; i < length_; ++i)
          subtractMultiple(sums, -conjugate(vector(k)[i]), x + i * stride, width);
        for (int64_t i = k; i < length_; ++i)
          subtractMultiple(x + i * stride, times(scaleOf(nth(step)), vector(k)[i]), sums, width);
      }
    });
  }
  // Each takes a multiple of its vector from x. The multiples follow from how the vectors overlap x, and each
  // other.
  x += first * stride;
  MatrixView<T> vectors{vector(first) + first, length_, 1};
  Tensor scratch = Tensor::zeros(dtypeFor<T>(), {count, count + width});
  T *overlaps = scratch.data<T>(), *multiples = overlaps + count * count;
  if (count > 1)
    subtractProduct(count, count, length, vectors, true, flipped(vectors), overlaps, count);
  subtractProduct<T>(count, width, length, vectors, true, {x, stride, 1}, multiples, width);
  vectorised<RealOf<T>>([&] {
    for (int64_t step = 0; step < count; ++step) {
      T *row = multiples + nth(step) * width, factor = scaleOf(nth(step));
      for (int64_t before = 0; before < step; ++before)
        subtractMultiple(row, -overlaps[nth(step) * count + nth(before)], multiples + nth(before) * width,
                         width);
#pragma clang loop interleave_count(1) unroll(disable)
      for (int64_t j = 0; j < width; ++j)
        row[j] = times(row[j], factor);
    }
  });
  multiplyMatrices<T>(length, width, count, flipped(vectors), {multiples, width, 1}, x, stride, true);
}

template <class T>
void Reflections<T>::undo(T* x, int64_t width, int64_t stride, bool isIdentity) const {
  for (int64_t last = count_; last > 0;) {
    int64_t first = (last - 1) / kBlock * kBlock, skipped = isIdentity ? first : 0;
    applyBlock(first, last, true, x + skipped, width - skipped, stride);
    last = first;
  }
}

template <class T>
void Reflections<T>::factor(const T* a, int64_t n, T* r) {
  // The columns of the first panel are only read.
  Tensor copy(dtypeFor<T>(), {n > std::min(count_, kBlock) ? length_ : 0, n});
  if (copy.size() > 0)
    a = std::copy_n(a, copy.size(), copy.data<T>()) - copy.size();
  for (int64_t first = 0; first < count_; first += kBlock) {
    int64_t last = std::min(count_, first + kBlock);
    vectorised<RealOf<T>>([&] { reflectPanel(*this, first, last, a, r, length_, n); });
    if (last < n)
      applyBlock(first, last, false, copy.data<T>() + last, n - last, n);
  }
  for (int64_t i = 0; i < count_; ++i)
    std::copy(a + i * n + count_, a + i * n + n, r + i * n + count_);
}

template <class T>
void Reflections<T>::apply(T* x, int64_t width, int64_t stride) const {
  for (int64_t first = 0; first < count_; first += kBlock)
    applyBlock(first, std::min(count_, first + kBlock), false, x, width, stride);
}

template class Reflections<float>;
template class Reflections<double>;
template class Reflections<Complex64>;
template class Reflections<Complex128>;

} // namespace tensorspool::runtime
