// Householder's method, with LAPACK's choice of signs, which is TensorFlow's too.
#include "Matrices.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

/// The matrix I - scale v vᴴ, where v is 1 and then the column below `head`, whose rows are `stride` apart.
template <class T>
struct Reflection {
  const T* head;
  int64_t stride, length;

  /// Applies it to `width` columns, from `rows` on. `sums` has room for a row.
  void apply(T scale, T* rows, int64_t rowStride, int64_t width, T* sums) const {
    vectorised<T>([&] {
      std::copy_n(rows, width, sums);
      for (int64_t i = 1; i < length; ++i)
        subtractMultiple(sums, -conjugate(head[i * stride]), rows + i * rowStride, width);
      for (int64_t i = 0; i < length; ++i)
        subtractMultiple(rows + i * rowStride, i == 0 ? scale : scale * head[i * stride], sums, width);
    });
  }
};

/// Replaces a column by its image's first element and the rest of v, and returns the reflection's scale.
template <class T>
T makeReflection(T* head, int64_t stride, int64_t length) {
  RealOf<T> below = 0, tiny = std::numeric_limits<RealOf<T>>::min();
  for (int64_t i = 1; i < length; ++i)
    below += std::norm(head[i * stride]);
  T first = *head;
  if (below <= tiny && std::norm(std::imag(first)) <= tiny) {
    *head = std::real(first);
    return 0;
  }
  RealOf<T> norm = std::sqrt(std::norm(first) + below), image = std::real(first) >= 0 ? -norm : norm;
  for (int64_t i = 1; i < length; ++i)
    head[i * stride] /= first - image;
  *head = image;
  return conjugate((image - first) / image);
}

void qr(KernelCall& call) {
  Tensor copy = call.input(0).clone();
  Matrices work(copy);
  int64_t m = work.rows, n = work.columns, steps = std::min(m, n);
  int64_t inner = call.attribute<bool>("full_matrices") ? m : steps;
  Matrices q(call.setOutput(0, Tensor::zeros(work.dtype, work.shapeWith({m, inner}))));
  Matrices r(call.setOutput(1, Tensor::zeros(work.dtype, work.shapeWith({inner, n}))));
  forEachMatrix(work, [&]<class T>(int64_t index) {
    Tensor scratch(work.dtype, {steps + std::max(inner, n)});
    T *a = work.at<T>(index), *scales = scratch.data<T>(), *sums = scales + steps;
    for (int64_t k = 0; k < steps; ++k) {
      T* head = a + k * n + k;
      scales[k] = makeReflection(head, n, m - k);
      Reflection<T>{head, n, m - k}.apply(scales[k], head + 1, n, n - k - 1, sums);
      std::copy_n(head, n - k, r.at<T>(index) + k * n + k);
    }
    T* basis = q.at<T>(index);
    for (int64_t k = 0; k < inner; ++k)
      basis[k * inner + k] = 1;
    for (int64_t k = steps - 1; k >= 0; --k)
      Reflection<T>{a + k * n + k, n, m - k}.apply(conjugate(scales[k]), basis + k * inner + k, inner,
                                                   inner - k, sums);
  });
}

} // namespace

KernelTable qrKernels() {
  static constexpr Kernel kTable[] = {widening<kInexact, qr>("Qr")};
  return kTable;
}

} // namespace tensorspool::runtime
