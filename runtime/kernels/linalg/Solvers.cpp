// The solutions, inverses and determinants that come from triangular factors.
#include "Matrices.h"
#include "Triangular.h"
#include "common/Copy.h"
#include "elementwise/Elementwise.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

/// P a = L U with partial pivoting, both factors in one matrix.
template <class T>
class LowerUpper {
public:
  LowerUpper(const T* a, int64_t n, bool adjoint) : n_(n), storage_(DType::Int64, {n + wordsOfFactors()}) {
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = 0; j < n; ++j)
        factors()[i * n + j] = adjoint ? conjugate(a[j * n + i]) : a[i * n + j];
    isOdd_ = Triangular<T>::factorLowerUpper(factors(), order(), n);
  }

  T* factors() const { return storage_.data<T>(); }
  /// Row i of the factors comes from this row of `a`.
  int64_t* order() const { return storage_.data<int64_t>() + wordsOfFactors(); }
  T pivot(int64_t index) const { return factors()[index * (n_ + 1)]; }
  bool isOdd() const { return isOdd_; }

  /// As in TensorFlow, only a pivot of exactly zero counts, or a first one that is NaN.
  bool isSingular() const {
    for (int64_t i = 0; i < n_; ++i)
      if (pivot(i) == T(0))
        return true;
    return n_ > 0 && pivot(0) != pivot(0);
  }

  /// `x` holds the right-hand sides, their rows in order().
  void solve(T* x, int64_t width) const {
    Triangular<T>::solve({{factors(), n_, 1}, true, false, true}, n_, x, width, width);
    Triangular<T>::solve({{factors(), n_, 1}, false}, n_, x, width, width);
  }

private:
  int64_t wordsOfFactors() const { return (n_ * n_ * sizeof(T) + 7) / 8; }

  int64_t n_;
  Tensor storage_;
  bool isOdd_ = false;
};

void cholesky(KernelCall& call) {
  Matrices input = Matrices::square(call.input(0));
  Matrices result(call.setOutput(0, Tensor(input.dtype, call.input(0).shape())));
  int64_t n = input.rows;
  forEachMatrix(input, [&]<class T>(int64_t index) {
    T* l = result.at<T>(index);
    if (!Triangular<T>::factorCholesky(input.at<T>(index), l, n))
      for (int64_t i = 0; i < n * n; ++i)
        l[i] = i % n <= i / n ? notANumber<T>() : T(0);
  });
}

void matrixTriangularSolve(KernelCall& call) {
  const Tensor& given = call.input(1);
  Matrices left(call.input(0)), right(given);
  requireType(given, left.dtype);
  std::optional<Shape> batch = commonShape(left.batch, right.batch);
  require(batch.has_value(), "In[0] and In[1] must have compatible batch dimensions: ", call.input(0).shape(),
          " vs. ", given.shape());
  require(left.rows == left.columns, "In[0] matrices in the last dimensions must be square (", left.rows,
          " =/= ", left.columns, ")");
  require(left.rows == right.rows, "In[0] mismatch In[1] shape: ", left.rows, " vs. ", right.rows);

  Shape shape = Shape(*batch).append(right.rows).append(right.columns);
  Tensor& solution = call.setOutput(0, shape == given.shape()
                                           ? given.clone()
                                           : selected(given, shape, *broadcastStrides(given.shape(), shape)));
  solution.makeWritable();
  Matrices result(solution);
  Shape leftStrides = *broadcastStrides(left.batch, *batch);
  bool lower = call.attribute<bool>("lower"), adjoint = call.attribute<bool>("adjoint");
  forEachMatrix(result, [&]<class T>(int64_t index) {
    int64_t system = 0;
    for (int64_t axis = batch->rank() - 1, rest = index; rest > 0; rest /= (*batch)[axis--])
      system += rest % (*batch)[axis] * leftStrides[axis];
    Triangle<T> triangle{{left.at<T>(system), left.rows, 1}, lower};
    Triangular<T>::solve(adjoint ? triangle.adjoint() : triangle, right.rows, result.at<T>(index),
                         right.columns, right.columns);
  });
}

void matrixSolve(KernelCall& call) {
  Matrices left = Matrices::square(call.input(0)), right(call.input(1));
  right.requireRightSidesOf(left);
  require(left.rows == right.rows, "Input matrix and rhs are incompatible.");
  Matrices result(call.setOutput(0, Tensor(left.dtype, call.input(1).shape())));
  if (right.columns == 0)
    return;
  bool adjoint = call.attribute<bool>("adjoint");
  forEachMatrix(left, [&]<class T>(int64_t index) {
    LowerUpper<T> lu(left.at<T>(index), left.rows, adjoint);
    require(!lu.isSingular(), "Input matrix is not invertible.");
    int64_t width = right.columns;
    for (int64_t i = 0; i < left.rows; ++i)
      std::copy_n(right.at<T>(index) + lu.order()[i] * width, width, result.at<T>(index) + i * width);
    lu.solve(result.at<T>(index), width);
  });
}

void matrixInverse(KernelCall& call) {
  Matrices input = Matrices::square(call.input(0));
  Matrices result(call.setOutput(0, Tensor::zeros(input.dtype, call.input(0).shape())));
  bool adjoint = call.attribute<bool>("adjoint");
  forEachMatrix(input, [&]<class T>(int64_t index) {
    LowerUpper<T> lu(input.at<T>(index), input.rows, adjoint);
    require(!lu.isSingular(), "Input is not invertible.");
    for (int64_t i = 0; i < input.rows; ++i)
      result.at<T>(index)[i * input.rows + lu.order()[i]] = 1;
    lu.solve(result.at<T>(index), input.rows);
  });
}

void lu(KernelCall& call) {
  Matrices input = Matrices::square(call.input(0));
  Matrices result(call.setOutput(0, Tensor(input.dtype, call.input(0).shape())));
  int64_t n = input.rows;
  Tensor order(DType::Int64, input.shapeWith({n}));
  forEachMatrix(input, [&]<class T>(int64_t index) {
    LowerUpper<T> lu(input.at<T>(index), n, false);
    require(!lu.isSingular(), "Input is not invertible.");
    std::copy_n(lu.factors(), n * n, result.at<T>(index));
    std::copy_n(lu.order(), n, order.data<int64_t>() + index * n);
  });
  call.setOutput(1, Tensor::ofIntegers(call.outputType(1), order.shape(), order.elements<int64_t>()));
}

/// The product of the pivots is taken as a sum of logarithms, so that it cannot overflow on the way.
template <bool Log>
void determinant(KernelCall& call) {
  Matrices input = Matrices::square(call.input(0));
  Tensor& first = call.output(0, input.batch);
  Tensor& last = Log ? call.output(1, input.batch) : first;
  forEachMatrix(input, [&]<class T>(int64_t index) {
    LowerUpper<T> lu(input.at<T>(index), input.rows, false);
    T sign = lu.isOdd() ? -1 : 1;
    double logarithm = 0;
    for (int64_t i = 0; i < input.rows; ++i) {
      auto size = std::abs(lu.pivot(i));
      logarithm += std::log(static_cast<double>(size));
      if constexpr (kIsComplex<T>)
        sign *= size == 0 ? T(0) : lu.pivot(i) / size;
      else
        sign *= size > 0 ? std::copysign(T(1), lu.pivot(i)) : size;
    }
    numbers<T>(first)[index] = sign;
    numbers<T>(last)[index] = Log ? T(logarithm) : sign * static_cast<RealOf<T>>(std::exp(logarithm));
  });
}

} // namespace

KernelTable solverKernels() {
  static constexpr Kernel kTable[] = {
      widening<kInexact, cholesky>("Cholesky"),
      widening<kInexact, matrixTriangularSolve>("MatrixTriangularSolve"),
      widening<kInexact, matrixSolve>("MatrixSolve"),
      widening<kInexact, matrixInverse>("MatrixInverse"),
      widening<kInexact, lu>("Lu"),
      widening<kInexact, determinant<false>>("MatrixDeterminant"),
      widening<kInexact, determinant<true>>("LogMatrixDeterminant"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
