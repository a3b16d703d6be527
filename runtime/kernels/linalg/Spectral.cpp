// Eigenvalues, singular values and least squares.
#include "Decompositions.h"
#include "Reflections.h"
#include "Triangular.h"

namespace tensorspool::runtime {
namespace {

/// The part of a batch of outputs that belongs to one of `count` matrices. Null if the output is empty.
template <class T>
T* partOf(const Tensor& batch, int64_t index, int64_t count) {
  return batch.size() == 0 ? nullptr : numbers<T>(batch) + index * (batch.size() / count);
}

template <class T>
void storeNotANumber(const Tensor& batch, int64_t index, int64_t count) {
  std::fill_n(partOf<T>(batch, index, count), batch.size() / count, notANumber<T>());
}

/// An output that was not asked for is empty, as the traced graph says.
Tensor& optionalOutput(KernelCall& call, int index, bool wanted, const Shape& shape) {
  return call.setOutput(index, Tensor::zeros(call.outputType(index), wanted ? shape : Shape{0}));
}

void selfAdjointEig(KernelCall& call) {
  Matrices input = Matrices::square(call.input(0));
  bool withVectors = call.attribute<bool>("compute_v");
  Tensor& values = call.output(0, input.shapeWith({input.rows}));
  Tensor& vectors = optionalOutput(call, 1, withVectors, call.input(0).shape());
  if (input.rows == 0)
    return;
  forEachMatrix(input, [&]<class T>(int64_t index) {
    require(Decompositions<T>::selfAdjoint(input.at<T>(index), input.rows,
                                           partOf<T>(values, index, input.count),
                                           partOf<T>(vectors, index, input.count)),
            "Self-adjoint eigen decomposition was not successful. The input might not be valid.");
  });
}

void svd(KernelCall& call) {
  Matrices input(call.input(0));
  bool withVectors = call.attribute<bool>("compute_uv"), full = call.attribute<bool>("full_matrices");
  int64_t m = input.rows, n = input.columns, least = std::min(m, n);
  Tensor& values = call.output(0, input.shapeWith({least}));
  Tensor& u = optionalOutput(call, 1, withVectors, input.shapeWith({m, full ? m : least}));
  Tensor& v = optionalOutput(call, 2, withVectors, input.shapeWith({n, full ? n : least}));
  forEachMatrix(input, [&]<class T>(int64_t index) {
    auto own = [&](const Tensor& output) { return partOf<T>(output, index, input.count); };
    if (least == 0) {
      for (int64_t k = 0; k < m + n && withVectors && full; ++k)
        own(m > 0 ? u : v)[k * (m + n + 1)] = 1;
    } else if (!Decompositions<T>::singular(input.at<T>(index), m, n, {own(values), own(u), own(v), full})) {
      for (const Tensor* output : {&values, &u, &v})
        storeNotANumber<T>(*output, index, input.count);
    }
  });
}

template <class T>
void writeAdjoint(const T* a, int64_t m, int64_t n, T* adjoint) {
  for (int64_t j = 0; j < n; ++j)
    for (int64_t i = 0; i < m; ++i)
      adjoint[j * m + i] = conjugate(a[i * n + j]);
}

/// c = aᴴ b, where a[k, m] and b[k, n] are row-major.
template <class T>
void multiplyByAdjoint(int64_t m, int64_t n, int64_t k, const T* a, const T* b, T* c) {
  std::fill_n(c, m * n, T(0));
  subtractProduct<T>(m, n, k, {a, 1, m}, true, {b, n, 1}, c, n);
  std::transform(c, c + m * n, c, std::negate());
}

/// Finds x[n, width] from a[m, n] and b[m, width], by the Cholesky factor of the smaller Gram matrix.
template <class T>
void solveNormalEquations(const T* a, const T* b, T* x, int64_t m, int64_t n, int64_t width,
                          RealOf<T> ridge) {
  int64_t order = std::min(m, n);
  Tensor scratch(dtypeFor<T>(), {2 * order * order + (m < n ? m * std::max(n, width) : 0)});
  T *gram = scratch.data<T>(), *factor = gram + order * order, *spare = factor + order * order;
  if (m < n)
    writeAdjoint(a, m, n, spare);
  multiplyByAdjoint(order, order, std::max(m, n), m < n ? spare : a, m < n ? spare : a, gram);
  for (int64_t k = 0; k < order; ++k)
    gram[k * order + k] += ridge;
  require(Triangular<T>::factorCholesky(gram, factor, order), "Input matrix was rank deficient or ",
          "ill-conditioned. Try setting fast=False or provide a larger l2_regularizer > 0.");
  if (m < n)
    std::copy_n(b, m * width, spare);
  else
    multiplyByAdjoint(n, width, m, a, b, x);
  for (Triangle<T> lower{{factor, order, 1}, true}; Triangle<T> each : {lower, lower.adjoint()})
    Triangular<T>::solve(each, order, m < n ? spare : x, width, width);
  if (m < n)
    multiplyByAdjoint(n, width, m, a, spare, x);
}

/// By a QR factorisation of `a` or of its adjoint. False, unless `a` is certain to have full rank.
template <class T>
bool solveWithFullRank(const T* a, const T* b, T* x, int64_t m, int64_t n, int64_t width) {
  int64_t order = std::min(m, n), length = std::max(m, n);
  Tensor scratch = Tensor::zeros(dtypeFor<T>(), {2 * order * order + m * (m < n ? n : width)});
  T *r = scratch.data<T>(), *inverse = r + order * order, *spare = inverse + order * order;
  if (m < n)
    writeAdjoint(a, m, n, spare);
  Reflections<T> reflections(order, length);
  reflections.factor(m < n ? spare : a, order, r);
  Triangle<T> upper{{r, order, 1}, false};
  for (int64_t k = 0; k < order; ++k)
    inverse[k * order + k] = 1;
  Triangular<T>::solve(upper, order, inverse, order, order);
  // At least the ratio of the extreme singular values.
  auto condition = std::sqrt(std::real(dotOf<true>(r, r, order * order)) *
                             std::real(dotOf<true>(inverse, inverse, order * order)));
  if (!(condition > 0 && condition * order * std::numeric_limits<RealOf<T>>::epsilon() < 0.5))
    return false;
  std::copy_n(b, m * width, m < n ? x : spare);
  if (m < n) {
    Triangular<T>::solve(upper.adjoint(), order, x, width, width);
    reflections.undo(x, width, width);
  } else {
    reflections.apply(spare, width, width);
    std::copy_n(spare, n * width, x);
    Triangular<T>::solve(upper, order, x, width, width);
  }
  return true;
}

/// The solution of least norm. False if `a` is not finite.
template <class T>
bool solveBySingularValues(const T* a, const T* b, T* x, int64_t m, int64_t n, int64_t width) {
  int64_t order = std::min(m, n);
  Tensor scratch = Tensor::zeros(dtypeFor<T>(), {order, 1 + m + n + width});
  T *values = scratch.data<T>(), *u = values + order, *v = u + m * order, *shares = v + n * order;
  if (!Decompositions<T>::singular(a, m, n, {values, u, v, false}))
    return false;
  multiplyByAdjoint(order, width, m, u, b, shares);
  auto negligible = std::real(values[0]) * order * std::numeric_limits<RealOf<T>>::epsilon();
  for (int64_t i = 0; i < order * width; ++i)
    shares[i] = std::real(values[i / width]) > negligible ? shares[i] / std::real(values[i / width]) : 0;
  multiplyMatrices<T>(n, width, order, {v, order, 1}, {shares, width, 1}, x, width);
  return true;
}

void matrixSolveLs(KernelCall& call) {
  Matrices left(call.input(0)), right(call.input(1));
  right.requireRightSidesOf(left);
  require(left.rows == right.rows, "Input matrix and rhs are incompatible.");
  double ridge = realScalarIn(call.input(2), "l2_regularizer");
  require(ridge >= 0, "l2_regularizer must be >= 0.");
  bool fast = call.attribute<bool>("fast");
  Tensor& result =
      call.setOutput(0, Tensor::zeros(left.dtype, left.shapeWith({left.columns, right.columns})));
  if (result.size() == 0 || left.rows == 0)
    return;
  forEachMatrix(left, [&]<class T>(int64_t index) {
    T *a = left.at<T>(index), *b = right.at<T>(index), *x = partOf<T>(result, index, left.count);
    if (fast)
      solveNormalEquations(a, b, x, left.rows, left.columns, right.columns, ridge);
    else if (!solveWithFullRank(a, b, x, left.rows, left.columns, right.columns) &&
             !solveBySingularValues(a, b, x, left.rows, left.columns, right.columns))
      storeNotANumber<T>(result, index, left.count);
  });
}

} // namespace

KernelTable spectralKernels() {
  static constexpr Kernel kTable[] = {
      widening<kInexact, selfAdjointEig>("SelfAdjointEigV2"),
      widening<kInexact, svd>("Svd"),
      widening<kInexact, matrixSolveLs>("MatrixSolveLs"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
