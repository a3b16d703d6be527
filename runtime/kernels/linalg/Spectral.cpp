// Eigenvalues and singular values, by the same methods of Eigen as TensorFlow uses on small matrices. They
// are found in double precision whatever the type, as each further type is slow to compile.
#define EIGEN_DONT_VECTORIZE
#include "Matrices.h"

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>

namespace tensorspool::runtime {
namespace {

template <class T>
using Precise = Eigen::MatrixX<std::conditional_t<kIsComplex<T>, Complex128, double>>;

template <class T>
Precise<T> load(const Matrices& matrices, int64_t index) {
  Precise<T> matrix(matrices.rows, matrices.columns);
  for (int64_t i = 0; i < matrices.rows; ++i)
    for (int64_t j = 0; j < matrices.columns; ++j)
      matrix(i, j) = matrices.at<T>(index)[i * matrices.columns + j];
  return matrix;
}

template <class T, class Matrix>
void store(const Tensor& batch, int64_t index, const Matrix& matrix) {
  T* to = numbers<T>(batch) + index * matrix.size();
  for (int64_t i = 0; i < matrix.rows(); ++i)
    for (int64_t j = 0; j < matrix.cols(); ++j)
      *to++ = static_cast<T>(matrix(i, j));
}

template <class T>
void storeNotANumber(const Tensor& batch, int64_t index, int64_t count) {
  int64_t size = batch.size() / count;
  std::fill_n(numbers<T>(batch) + index * size, size, notANumber<T>());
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
    Eigen::SelfAdjointEigenSolver<Precise<T>> solver(
        load<T>(input, index), withVectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    require(solver.info() == Eigen::Success,
            "Self-adjoint eigen decomposition was not successful. The input might not be valid.");
    store<T>(values, index, solver.eigenvalues());
    if (withVectors)
      store<T>(vectors, index, solver.eigenvectors());
  });
}

void svd(KernelCall& call) {
  Matrices input(call.input(0));
  bool withVectors = call.attribute<bool>("compute_uv"), full = call.attribute<bool>("full_matrices");
  int64_t m = input.rows, n = input.columns, least = std::min(m, n);
  Tensor& values = call.output(0, input.shapeWith({least}));
  Tensor& u = optionalOutput(call, 1, withVectors, input.shapeWith({m, full ? m : least}));
  Tensor& v = optionalOutput(call, 2, withVectors, input.shapeWith({n, full ? n : least}));
  unsigned options = !withVectors ? 0
                     : full       ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                  : Eigen::ComputeThinU | Eigen::ComputeThinV;
  forEachMatrix(input, [&]<class T>(int64_t index) {
    if (least == 0) {
      if (withVectors && full)
        store<T>(m > 0 ? u : v, index, Precise<T>::Identity(m + n, m + n));
      return;
    }
    Eigen::JacobiSVD<Precise<T>> solver(load<T>(input, index), options);
    if (solver.info() != Eigen::Success) {
      for (const Tensor* output : {&values, &u, &v})
        if (withVectors || output == &values)
          storeNotANumber<T>(*output, index, input.count);
      return;
    }
    store<T>(values, index, solver.singularValues());
    if (withVectors) {
      store<T>(u, index, solver.matrixU());
      store<T>(v, index, solver.matrixV());
    }
  });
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
    Eigen::JacobiSVD<Precise<T>> solver(load<T>(left, index), Eigen::ComputeThinU | Eigen::ComputeThinV);
    if (solver.info() != Eigen::Success)
      return storeNotANumber<T>(result, index, left.count);
    const Eigen::VectorXd& values = solver.singularValues();
    double negligible = values[0] * values.size() * std::numeric_limits<RealOf<T>>::epsilon();
    require(!fast || ridge > 0 || values[values.size() - 1] > negligible,
            "Input matrix was rank deficient or ",
            "ill-conditioned. Try setting fast=False or provide a larger l2_regularizer > 0.");
    Precise<T> parts = solver.matrixU().adjoint().lazyProduct(load<T>(right, index));
    for (int64_t i = 0; i < values.size(); ++i)
      parts.row(i) *= fast                     ? values[i] / (values[i] * values[i] + ridge)
                      : values[i] > negligible ? 1 / values[i]
                                               : 0;
    store<T>(result, index, Precise<T>(solver.matrixV().lazyProduct(parts)));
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
