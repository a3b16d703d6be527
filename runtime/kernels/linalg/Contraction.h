// Batches of matrix products on strided operands, which is what MatMul, BatchMatMul and Einsum come down to.
#pragma once

#include "common/Compute.h"

namespace tensorspool::runtime {

/// c[batch..., m, n] = Σ a[batch..., m, k] b[batch..., k, n]. Strides count elements, and the rows of c are
/// contiguous.
struct Contraction {
  struct BatchAxis {
    int64_t extent, aStride, bStride, cStride;
  };

  int64_t m, n, k;
  int64_t aRowStride, aColumnStride, bRowStride, bColumnStride, cRowStride;
  std::array<BatchAxis, kMaxRank> batch;
  int batchRank = 0;

  void addBatchAxis(BatchAxis axis) {
    if (axis.extent != 1)
      batch.at(batchRank++) = axis;
  }
  /// For numbers of any types. Sums are taken in the wide type of c, all of whose elements are written.
  void run(const Tensor& a, const Tensor& b, const Tensor& c);

private:
  void foldBatchIntoRows();
};

} // namespace tensorspool::runtime
