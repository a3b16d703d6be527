#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime {

template <class T>
void gemm(int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c, int64_t cRowStride,
          bool accumulate) {
  for (int64_t i = 0; i < m; ++i)
    for (int64_t j = 0; j < n; ++j) {
      T sum = accumulate ? c[i * cRowStride + j] : 0;
      for (int64_t p = 0; p < k; ++p)
        sum += a.data[i * a.rowStride + p * a.columnStride] * b.data[p * b.rowStride + j * b.columnStride];
      c[i * cRowStride + j] = sum;
    }
}

template void gemm(int64_t, int64_t, int64_t, MatrixView<float>, MatrixView<float>, float*, int64_t, bool);
template void gemm(int64_t, int64_t, int64_t, MatrixView<double>, MatrixView<double>, double*, int64_t, bool);

} // namespace tensorspool::runtime
