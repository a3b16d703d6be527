// In double precision whatever the type, as each further type is slow to compile.
#define EIGEN_DONT_VECTORIZE
#include "Decompositions.h"
#include "common/Dispatch.h"

#include <Eigen/SVD>

namespace tensorspool::runtime {
namespace {

template <class T, class Matrix>
void store(T* to, const Matrix& matrix) {
  for (int64_t i = 0; i < matrix.rows(); ++i)
    for (int64_t j = 0; j < matrix.cols(); ++j)
      *to++ = static_cast<T>(matrix(i, j));
}

} // namespace

template <class T>
bool singularByJacobi(const T* a, int64_t m, int64_t n, const SingularParts<T>& parts) {
  using Precise = Eigen::MatrixX<std::conditional_t<kIsComplex<T>, Complex128, double>>;
  Precise matrix(m, n);
  for (int64_t i = 0; i < m; ++i)
    for (int64_t j = 0; j < n; ++j)
      matrix(i, j) = a[i * n + j];
  Eigen::JacobiSVD<Precise> solver(matrix, !parts.u     ? 0
                                           : parts.full ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                                        : Eigen::ComputeThinU | Eigen::ComputeThinV);
  if (solver.info() != Eigen::Success)
    return false;
  store(parts.values, solver.singularValues());
  if (parts.u) {
    store(parts.u, solver.matrixU());
    store(parts.v, solver.matrixV());
  }
  return true;
}

template bool singularByJacobi(const float*, int64_t, int64_t, const SingularParts<float>&);
template bool singularByJacobi(const double*, int64_t, int64_t, const SingularParts<double>&);
template bool singularByJacobi(const Complex64*, int64_t, int64_t, const SingularParts<Complex64>&);
template bool singularByJacobi(const Complex128*, int64_t, int64_t, const SingularParts<Complex128>&);

} // namespace tensorspool::runtime
