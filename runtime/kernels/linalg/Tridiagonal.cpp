#include "Matrices.h"

namespace tensorspool::runtime {
namespace {

/// Overwrites x[n, width] with the solution, and the diagonals with a factor. False at a pivot of zero.
template <class T>
bool eliminate(T* above, T* main, T* below, T* x, int64_t n, int64_t width, bool pivoting) {
  // Exchanges of rows fill a second diagonal above the main one. It takes the place of the one below.
  T* farAbove = below;
  for (int64_t i = 0; i + 1 < n; ++i) {
    T *row = x + i * width, under = below[i + 1];
    farAbove[i] = 0;
    if (pivoting && std::abs(main[i]) < std::abs(under)) {
      std::swap(main[i], under);
      std::swap(above[i], main[i + 1]);
      std::swap(farAbove[i], above[i + 1]);
      std::swap_ranges(row, row + width, row + width);
    }
    if (main[i] == T(0))
      return false;
    T factor = under / main[i];
    main[i + 1] -= factor * above[i];
    above[i + 1] -= factor * farAbove[i];
    subtractMultiple(row + width, factor, row, width);
  }
  for (int64_t i = n - 1; i >= 0; --i) {
    if (main[i] == T(0))
      return false;
    T* row = x + i * width;
    if (i + 1 < n)
      subtractMultiple(row, above[i], row + width, width);
    if (i + 2 < n)
      subtractMultiple(row, farAbove[i], row + 2 * width, width);
    for (int64_t column = 0; column < width; ++column)
      row[column] /= main[i];
  }
  return true;
}

void tridiagonalSolve(KernelCall& call) {
  Tensor copy = call.input(0).clone();
  Matrices diagonals(copy), x(call.setOutput(0, call.input(1).clone()));
  x.requireRightSidesOf(diagonals);
  int64_t n = diagonals.columns;
  require(diagonals.rows == 3, "Expected diagonals to be provided as a matrix with 3 rows, got ",
          diagonals.rows, " rows.");
  require(x.rows == n, "Expected the same number of left-hand sides and right-hand sides, got ", n, " and ",
          x.rows, ".");
  bool pivoting = call.attribute<bool>("partial_pivoting");
  forEachMatrix(x, [&]<class T>(int64_t index) {
    T* above = diagonals.at<T>(index);
    if (!eliminate(above, above + n, above + 2 * n, x.at<T>(index), n, x.columns, pivoting))
      std::fill_n(x.at<T>(index), n * x.columns, notANumber<T>());
  });
}

bool acceptsSolve(const Attributes& attributes) { return !attributes.getOr("perturb_singular", false); }

void tridiagonalMatMul(KernelCall& call) {
  Matrices above(call.input(0)), main(call.input(1)), below(call.input(2)), x(call.input(3));
  for (const Matrices* diagonal : {&above, &main, &below}) {
    x.requireRightSidesOf(*diagonal);
    require(diagonal->rows == 1 && diagonal->columns == x.rows, "Each diagonal must have the shape [..., 1, ",
            x.rows, "], but one has [..., ", diagonal->rows, ", ", diagonal->columns, "]");
  }
  Matrices result(call.setOutput(0, Tensor::zeros(x.dtype, call.input(3).shape())));
  int64_t width = x.columns;
  forEachMatrix(x, [&]<class T>(int64_t index) {
    for (int64_t i = 0; i < x.rows; ++i) {
      T *row = result.at<T>(index) + i * width, *from = x.at<T>(index) + i * width;
      subtractMultiple(row, -main.at<T>(index)[i], from, width);
      if (i > 0)
        subtractMultiple(row, -below.at<T>(index)[i], from - width, width);
      if (i + 1 < x.rows)
        subtractMultiple(row, -above.at<T>(index)[i], from + width, width);
    }
  });
}

} // namespace

KernelTable tridiagonalKernels() {
  static constexpr Kernel kTable[] = {
      widening<kInexact, tridiagonalSolve>("TridiagonalSolve", acceptsSolve),
      widening<kInexact, tridiagonalMatMul>("TridiagonalMatMul"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
