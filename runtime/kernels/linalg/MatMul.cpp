#include "Contraction.h"
#include "common/Copy.h"
#include "elementwise/Arithmetic.h"
#include "elementwise/Elementwise.h"

namespace tensorspool::runtime {
namespace {

/// Multiplies the matrices in the last two axes, and broadcasts the others.
void multiplyBatches(KernelCall& call, const Tensor& a, const Tensor& b, bool transposeA, bool transposeB) {
  int64_t aRows = a.dim(a.rank() - 2), aColumns = a.dim(a.rank() - 1);
  int64_t bRows = b.dim(b.rank() - 2), bColumns = b.dim(b.rank() - 1);
  Contraction plan;
  plan.m = transposeA ? aColumns : aRows;
  plan.k = transposeA ? aRows : aColumns;
  plan.n = plan.cRowStride = transposeB ? bRows : bColumns;
  plan.aRowStride = transposeA ? 1 : aColumns;
  plan.aColumnStride = transposeA ? aColumns : 1;
  plan.bRowStride = transposeB ? 1 : bColumns;
  plan.bColumnStride = transposeB ? bColumns : 1;

  std::optional<Shape> shape =
      commonShape(a.shape().slice(0, a.rank() - 2), b.shape().slice(0, b.rank() - 2));
  require(shape.has_value(), "In[0] and In[1] must have compatible batch dimensions: ", a.shape(), " vs. ",
          b.shape());
  require(plan.k == (transposeB ? bColumns : bRows), "Matrix size-incompatible: In[0]: ", a.shape(),
          ", In[1]: ", b.shape());
  shape->append(plan.m).append(plan.n);
  for (int axis = 0; axis < shape->rank() - 2; ++axis) {
    auto strideIn = [&](const Shape& operand) {
      int own = axis - (shape->rank() - operand.rank());
      return own < 0 || operand[own] == 1 ? 0 : sizeFromAxis(operand, own + 1);
    };
    plan.addBatchAxis({(*shape)[axis], strideIn(a.shape()), strideIn(b.shape()), strideIn(*shape)});
  }
  plan.run(a, b, call.output(0, *shape));
}

void matMul(KernelCall& call) {
  const Tensor &a = call.input(0), &b = call.input(1);
  require(a.rank() == 2 && b.rank() == 2, "In[0] and In[1] must be matrices: ", a.shape(), " vs. ",
          b.shape());
  multiplyBatches(call, a, b, call.attribute<bool>("transpose_a"), call.attribute<bool>("transpose_b"));
}

void batchMatMul(KernelCall& call) {
  const Tensor &a = call.input(0), &b = call.input(1);
  require(a.rank() >= 2, "In[0] ndims must be >= 2: ", a.rank());
  require(b.rank() >= 2, "In[1] ndims must be >= 2: ", b.rank());
  bool adjointA = call.attribute<bool>("adj_x"), adjointB = call.attribute<bool>("adj_y");
  if (!isComplex(a.dtype()) && !isComplex(b.dtype()))
    return multiplyBatches(call, a, b, adjointA, adjointB);
  multiplyBatches(call, adjointA ? conjugated(a) : a, adjointB ? conjugated(b) : b, adjointA, adjointB);
}

void batchMatMulWithoutBroadcast(KernelCall& call) {
  const Shape &a = call.input(0).shape(), &b = call.input(1).shape();
  require(a.rank() == b.rank() && (a.rank() < 2 || std::equal(a.begin(), a.end() - 2, b.begin())),
          "In[0] and In[1] must have the same batch dimensions: ", a, " vs. ", b);
  batchMatMul(call);
}

void cross(KernelCall& call) {
  const Tensor &a = call.input(0), &b = call.input(1);
  require(a.shape() == b.shape(), "Both inputs must be of same shape: ", a.shape(), " vs. ", b.shape());
  requireRankAtLeast(a, 1, "Input");
  if (a.dim(a.rank() - 1) != 3)
    fail(Code::FailedPrecondition, "Cross-products are only defined for 3-element vectors.");
  dispatch<kWideReals>(a.dtype(), [&]<class T>() {
    T *u = a.data<T>(), *v = numbers<T>(b), *product = numbers<T>(call.output(0, a.shape()));
    for (const T* end = u + a.size(); u < end; u += 3, v += 3)
      for (int i = 0; i < 3; ++i)
        *product++ = u[(i + 1) % 3] * v[(i + 2) % 3] - u[(i + 2) % 3] * v[(i + 1) % 3];
  });
}

void sparseTensorDenseMatMul(KernelCall& call) {
  const Tensor &indices = call.input(0), &values = call.input(1), &dense = call.input(3);
  requireRank(values, 1, "a_values");
  requireRank(dense, 2, "b");
  Shape shape = shapeIn(call.input(2), "a_shape");
  require(shape.rank() == 2, "Tensor 'a_shape' must have 2 elements");
  require(indices.shape() == Shape{values.size(), 2}, "a_indices must have a row of 2 for each of a_values");
  bool adjointA = call.attribute<bool>("adjoint_a"), adjointB = call.attribute<bool>("adjoint_b");
  Tensor b = adjointB ? conjugated(transposed(dense, {1, 0})) : dense;
  int64_t m = shape[adjointA], k = shape[!adjointA], n = b.dim(1);
  require(k == b.dim(0), "Cannot multiply A and B because inner dimension does not match: ", k, " vs. ",
          b.dim(0));
  Tensor& result = call.setOutput(0, Tensor::zeros(b.dtype(), {m, n}));
  if (result.size() == 0)
    return;
  dispatch<kWideNumbers>(b.dtype(), [&]<class T>() {
    dispatch<kIndices>(indices.dtype(), [&]<class Index>() {
      const Index *rows = indices.data<Index>() + adjointA, *columns = indices.data<Index>() + !adjointA;
      const T *factors = numbers<T>(values), *from = b.data<T>();
      T* to = result.data<T>();
      auto forEachEntry = [=, &shape, count = values.size()](auto add) {
        for (int64_t entry = 0; entry < count; ++entry) {
          int64_t i = rows[2 * entry], p = columns[2 * entry];
          if (!isIndexInto(i, m) || !isIndexInto(p, k))
            fail(Code::InvalidArgument, "The sparse index ", +entry, " is out of bounds for ", shape);
          add(i, p, adjointA ? conjugate(factors[entry]) : factors[entry]);
        }
      };
      if (n == 1)
        return forEachEntry([=](int64_t i, int64_t p, T factor) { to[i] += times(factor, from[p]); });
      forEachEntry([=](int64_t i, int64_t p, T factor) {
        for (int64_t j = 0; j < n; ++j)
          to[i * n + j] += times(factor, from[p * n + j]);
      });
    });
  });
}

} // namespace

KernelTable matMulKernels() {
  static constexpr Kernel kTable[] = {
      {"MatMul", matMul, acceptsTypes<kNumbers | kHalves>},
      // Its last two inputs say where the first came from, which only generated code makes use of.
      {"_MatMulOfRow", matMul},
      {"BatchMatMul", batchMatMulWithoutBroadcast, acceptsTypes<kNumbers | kHalves>},
      {"BatchMatMulV2", batchMatMul, acceptsTypes<kNumbers | kHalves>},
      {"BatchMatMulV3", batchMatMul},
      widening<kWideNumbers, sparseTensorDenseMatMul>("SparseTensorDenseMatMul"),
      widening<kWideReals, cross>("Cross"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
