#include "Contraction.h"

#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime {
namespace {

/// Products of no more terms than this cost less than a call of gemm().
constexpr int64_t kTiny = 32;

template <class T>
void multiplyByRows(const Contraction& plan, const T* a, const T* b, T* c, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    for (int64_t j = 0; j < plan.n; ++j) {
      T sum = 0;
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t p = 0; p < plan.k; ++p)
        sum += times(a[i * plan.aRowStride + p * plan.aColumnStride],
                     b[p * plan.bRowStride + j * plan.bColumnStride]);
      c[i * plan.cRowStride + j] = sum;
    }
}

template <class T>
void multiply(const Contraction& plan, const T* a, const T* b, T* c) {
  if (plan.m * plan.n * plan.k <= kTiny)
    multiplyByRows(plan, a, b, c, 0, plan.m);
  else if constexpr (std::is_floating_point_v<T>)
    gemm<T>(plan.m, plan.n, plan.k, {a, plan.aRowStride, plan.aColumnStride},
            {b, plan.bRowStride, plan.bColumnStride}, c, plan.cRowStride);
  else
    parallelFor(plan.m, 2 * plan.n * plan.k,
                [&](int64_t begin, int64_t end) { multiplyByRows(plan, a, b, c, begin, end); });
}

} // namespace

/// Many products with one right-hand side are a single taller product, where the rows are evenly spaced.
void Contraction::foldBatchIntoRows() {
  for (; batchRank > 0 && batch[batchRank - 1].bStride == 0; --batchRank) {
    const BatchAxis& axis = batch[batchRank - 1];
    if (m == 1) {
      aRowStride = axis.aStride;
      cRowStride = axis.cStride;
    } else if (axis.aStride != m * aRowStride || axis.cStride != m * cRowStride) {
      return;
    }
    m *= axis.extent;
  }
}

void Contraction::run(const Tensor& a, const Tensor& b, const Tensor& c) {
  requireType(b, a.dtype());
  requireType(c, a.dtype());
  if (c.size() == 0)
    return;
  if (k == 0)
    return zeroElements(c.dtype(), c.data(), c.size());
  foldBatchIntoRows();
  int64_t count = 1;
  for (int axis = 0; axis < batchRank; ++axis)
    count *= batch[axis].extent;
  dispatch<kWideNumbers>(a.dtype(), [&]<class T>() {
    parallelFor(count, 32 + m * n * k / 8, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        T *left = a.data<T>(), *right = b.data<T>(), *product = c.data<T>();
        for (int64_t axis = batchRank - 1, rest = index; rest > 0; rest /= batch[axis--].extent) {
          int64_t position = rest % batch[axis].extent;
          left += position * batch[axis].aStride;
          right += position * batch[axis].bStride;
          product += position * batch[axis].cStride;
        }
        multiply(*this, left, right, product);
      }
    });
  });
}

} // namespace tensorspool::runtime
