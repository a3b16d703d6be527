#include "Reflections.h"

namespace tensorspool::runtime {
namespace {

void qr(KernelCall& call) {
  Matrices input(call.input(0));
  int64_t m = input.rows, n = input.columns, steps = std::min(m, n);
  int64_t inner = call.attribute<bool>("full_matrices") ? m : steps;
  Matrices q(call.setOutput(0, Tensor::zeros(input.dtype, input.shapeWith({m, inner}))));
  Matrices r(call.setOutput(1, Tensor::zeros(input.dtype, input.shapeWith({inner, n}))));
  forEachMatrix(input, [&]<class T>(int64_t index) {
    Reflections<T> reflections(steps, m);
    reflections.factor(input.at<T>(index), n, r.at<T>(index));
    T* basis = q.at<T>(index);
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
