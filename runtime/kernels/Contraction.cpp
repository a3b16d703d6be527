#include "Contraction.h"

#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime {
namespace {

template <class T>
void multiply(const Contraction& plan, const T* a, const T* b, T* c) {
  if constexpr (std::is_floating_point_v<T>) {
    gemm<T>(plan.m, plan.n, plan.k, {a, plan.aRowStride, plan.aColumnStride},
            {b, plan.bRowStride, plan.bColumnStride}, c, plan.cRowStride);
  } else {
    parallelFor(plan.m, plan.n * plan.k, [&](int64_t begin, int64_t end) {
      int64_t n = plan.n, stride = plan.bColumnStride;
      for (int64_t i = begin; i < end; ++i) {
        T* __restrict row = c + i * plan.cRowStride;
        std::fill_n(row, n, T(0));
        for (int64_t p = 0; p < plan.k; ++p) {
          T factor = a[i * plan.aRowStride + p * plan.aColumnStride];
          const T* terms = b + p * plan.bRowStride;
          for (int64_t j = 0; j < n; ++j)
            row[j] += times(factor, terms[j * stride]);
        }
      }
    });
  }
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

Tensor conjugated(Tensor tensor) {
  if (isComplex(tensor.dtype())) {
    tensor.makeWritable();
    dispatch<kComplexes>(tensor.dtype(), [&]<class T>() {
      for (T& value : tensor.elements<T>())
        value = std::conj(value);
    });
  }
  return tensor;
}

} // namespace tensorspool::runtime
