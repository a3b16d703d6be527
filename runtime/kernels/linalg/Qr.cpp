#include "Reflections.h"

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

void qr(KernelCall& call) {
  Matrices input(call.input(0));
  int64_t m = input.rows, n = input.columns, steps = std::min(m, n);
  int64_t inner = call.attribute<bool>("full_matrices") ? m : steps;
  // The columns of one panel are only read.
  Tensor copy = n <= std::min(m, Reflections<float>::kBlock) ? call.input(0) : call.input(0).clone();
  Matrices work(copy);
  Matrices q(call.setOutput(0, Tensor::zeros(work.dtype, work.shapeWith({m, inner}))));
  Matrices r(call.setOutput(1, Tensor::zeros(work.dtype, work.shapeWith({inner, n}))));
  forEachMatrix(work, [&]<class T>(int64_t index) {
    T *a = work.at<T>(index), *upper = r.at<T>(index), *basis = q.at<T>(index);
    Reflections<T> reflections(steps, m);
    for (int64_t first = 0; first < steps; first += reflections.kBlock) {
      int64_t last = std::min(steps, first + reflections.kBlock);
      vectorised<RealOf<T>>([&] { reflectPanel(reflections, first, last, a, upper, m, n); });
      reflections.apply(first, last, a + last, n - last, n);
    }
    for (int64_t i = 0; i < steps; ++i)
      std::copy(a + i * n + steps, a + i * n + n, upper + i * n + steps);
    for (int64_t k = 0; k < inner; ++k)
      basis[k * inner + k] = 1;
    reflections.undo(basis, inner, inner, true);
  });
}

} // namespace

KernelTable qrKernels() {
  static constexpr Kernel kTable[] = {widening<kInexact, qr>("Qr")};
  return kTable;
}

} // namespace tensorspool::runtime
