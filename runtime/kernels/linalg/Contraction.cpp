#include "Contraction.h"

#include "Products.h"
#include "elementwise/Arithmetic.h"

namespace tensorspool::runtime {
namespace {

/// Products of no more terms than this cost less than a call of gemm(), or of what wraps it.
template <class T>
constexpr int64_t kTiny = std::is_floating_point_v<T> ? 32 : 128;
/// A narrow b of fewer elements is widened whole.
constexpr int64_t kSmallNarrow = 8192;

template <class T>
void multiply(const Contraction& plan, const T* a, const T* b, T* c) {
  if (plan.m * plan.n * plan.k > kTiny<T>)
    return multiplyMatrices<T>(plan.m, plan.n, plan.k, {a, plan.aRowStride, plan.aColumnStride},
                               {b, plan.bRowStride, plan.bColumnStride}, c, plan.cRowStride);
  for (int64_t i = 0; i < plan.m; ++i)
    for (int64_t j = 0; j < plan.n; ++j) {
      T sum = 0;
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t p = 0; p < plan.k; ++p)
        sum += times(a[i * plan.aRowStride + p * plan.aColumnStride],
                     b[p * plan.bRowStride + j * plan.bColumnStride]);
      c[i * plan.cRowStride + j] = sum;
    }
}

/// Calls `body(a, b, c)` with the offsets of the three matrices of each product.
template <class Body>
void forEachProduct(const Contraction& plan, const Body& body) {
  int64_t count = 1;
  for (int axis = 0; axis < plan.batchRank; ++axis)
    count *= plan.batch[axis].extent;
  parallelFor(count, 32 + plan.m * plan.n * plan.k / 8, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      int64_t a = 0, b = 0, c = 0;
      for (int64_t axis = plan.batchRank - 1, rest = index; rest > 0; rest /= plan.batch[axis--].extent) {
        int64_t position = rest % plan.batch[axis].extent;
        a += position * plan.batch[axis].aStride;
        b += position * plan.batch[axis].bStride;
        c += position * plan.batch[axis].cStride;
      }
      body(a, b, c);
    }
  });
}

DType typeOfSums(DType dtype) {
  return !contains(kNarrow, dtype) ? dtype
         : isFloating(dtype)       ? DType::Float32
         : dtype == DType::UInt32  ? DType::UInt64
                                   : DType::Int32;
}

/// Whether multiplyByNarrow() applies, and pays.
bool readsNarrow(const Contraction& plan, DType a, DType b, DType sums) {
  constexpr TypeSet kBytes = typeSet(DType::Int8, DType::UInt8);
  return plan.n * plan.k >= kSmallNarrow && (plan.bRowStride == 1 || plan.bColumnStride == 1) &&
         (sums == DType::Float32 ? contains(kHalves, b)
                                 : sums == DType::Int32 && contains(kBytes, a) && contains(kBytes, b));
}

/// A few rows are quicker where b is widened as it is read, all the more if its pairs would need a copy.
bool isForPairs(const Contraction& plan, DType a, DType b, DType c) {
  return a == DType::BFloat16 && b == a && c == a && plan.m > (plan.bRowStride == 1 ? 4 : 24) &&
         plan.n >= 16 && plan.k >= 16 && multipliesPairs();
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
  if (c.size() == 0)
    return;
  if (k == 0)
    return zeroElements(c.dtype(), c.data(), c.size());
  foldBatchIntoRows();
  if (isForPairs(*this, a.dtype(), b.dtype(), c.dtype()))
    return forEachProduct(*this, [&](int64_t inA, int64_t inB, int64_t inC) {
      multiplyBFloat16(m, n, k, {a.data<BFloat16>() + inA, aRowStride, aColumnStride},
                       {b.data<BFloat16>() + inB, bRowStride, bColumnStride}, c.data<BFloat16>() + inC,
                       cRowStride);
    });
  DType dtype = typeOfSums(c.dtype());
  bool narrow = readsNarrow(*this, a.dtype(), b.dtype(), dtype);
  Tensor copies[3];
  auto as = [](DType type, const Tensor& tensor, Tensor& copy) -> const Tensor& {
    return tensor.dtype() == type ? tensor : copy = convert(tensor, type);
  };
  const Tensor& left = as(narrow ? DType::Float32 : dtype, a, copies[0]);
  const Tensor& right = as(narrow ? b.dtype() : dtype, b, copies[1]);
  const Tensor& sums = c.dtype() == dtype ? c : copies[2] = Tensor(dtype, c.shape());
  if (narrow)
    dispatch<kFloat32 | typeSet(DType::Int32)>(dtype, [&]<class T>() {
      forEachProduct(*this, [&](int64_t inA, int64_t inB, int64_t inC) {
        multiplyByNarrow(m, n, k, {left.data<float>() + inA, aRowStride, aColumnStride},
                         {b.dtype(), b.data() + inB * sizeOf(b.dtype()), bRowStride, bColumnStride},
                         sums.data<T>() + inC, cRowStride);
      });
    });
  else
    dispatch<kWideNumbers>(dtype, [&]<class T>() {
      forEachProduct(*this, [&](int64_t inA, int64_t inB, int64_t inC) {
        multiply(*this, left.data<T>() + inA, right.data<T>() + inB, sums.data<T>() + inC);
      });
    });
  if (c.dtype() != dtype)
    convertElements(c.dtype(), c.data(), dtype, sums.data(), c.size());
}

} // namespace tensorspool::runtime
