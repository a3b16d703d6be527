// Ops on the diagonals of matrices.
#include "Families.h"
#include "common/Copy.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {
namespace {

void diag(KernelCall& call) {
  const Tensor& diagonal = call.input(0);
  require(diagonal.rank() > 0, "Input must be at least rank 1, got 0");
  Tensor& result =
      call.setOutput(0, Tensor::zeros(diagonal.dtype(), Shape(diagonal.shape()).append(diagonal.shape())));
  StridedCopy()
      .axis(diagonal.size(), diagonal.size() + 1, 1)
      .run(result.dtype(), result.data(), diagonal.data());
}

void diagPart(KernelCall& call) {
  const Tensor& input = call.input(0);
  Shape shape = input.shape().slice(0, input.rank() / 2);
  require(shape == input.shape().from(shape.rank()), "Invalid shape ", input.shape(),
          ": the rank must be even, and the two halves of the shape must match");
  call.setOutput(0, selected(input, {shape.size()}, {shape.size() + 1}).view(shape));
}

/// The diagonals [lowest, highest], packed as the rows of a matrix from the highest down.
class Band {
public:
  /// `index` is that of the input `k`, which the first version of each op lacks.
  Band(const KernelCall& call, int index) {
    if (index < call.inputCount()) {
      const Tensor& k = call.input(index);
      require(k.rank() <= 1, "diag_index must be a scalar or vector, received shape: ", k.shape());
      require(k.size() == 1 || k.size() == 2, "diag_index must have only one or two elements, received ",
              k.size(), " elements.");
      lowest = k.integer(0);
      highest = k.integer(k.size() - 1);
      require(lowest <= highest, "lower_diag_index must not be larger than upper_diag_index: ", lowest, " > ",
              highest);
    }
    if (const auto* align = call.attributes().find<std::string>("align")) {
      upperAtLeft_ = align->starts_with("LEFT");
      lowerAtLeft_ = align->ends_with("LEFT");
    }
  }

  int64_t count() const { return highest - lowest + 1; }

  void requireWithin(const Shape& matrices) const {
    for (int64_t diagonal : {lowest, highest})
      require(diagonal == 0 || (-rowsOf(matrices) < diagonal && diagonal < columnsOf(matrices)),
              "diag_index is out of bound: ", diagonal, ". It must be between ", -rowsOf(matrices), " and ",
              columnsOf(matrices));
  }

  Shape packedShape(const Shape& matrices) const {
    Shape shape = matrices.slice(0, matrices.rank() - 2);
    if (count() > 1)
      shape.append(count());
    return shape.append(longest(matrices));
  }

  enum class Direction { Pack, Unpack };
  void copy(Direction direction, const Tensor& matrices, const Tensor& packed) const {
    if (matrices.size() == 0)
      return;
    const Shape& shape = matrices.shape();
    int64_t rows = rowsOf(shape), columns = columnsOf(shape), width = longest(shape);
    int64_t batches = matrices.size() / (rows * columns);
    for (int64_t diagonal = std::max(lowest, 1 - rows); diagonal <= std::min(highest, columns - 1);
         ++diagonal) {
      int64_t row = std::max<int64_t>(-diagonal, 0), column = std::max<int64_t>(diagonal, 0);
      int64_t length = std::min(rows - row, columns - column);
      bool atLeft = (diagonal >= 0 && upperAtLeft_) || (diagonal <= 0 && lowerAtLeft_);
      std::byte* spread = addressOf(matrices, row * columns + column);
      std::byte* tight = addressOf(packed, (highest - diagonal) * width + (atLeft ? 0 : width - length));
      if (direction == Direction::Pack)
        StridedCopy()
            .axis(batches, count() * width, rows * columns)
            .axis(length, 1, columns + 1)
            .run(packed.dtype(), tight, spread);
      else
        StridedCopy()
            .axis(batches, rows * columns, count() * width)
            .axis(length, columns + 1, 1)
            .run(packed.dtype(), spread, tight);
    }
  }

  int64_t lowest = 0, highest = 0;

private:
  static int64_t rowsOf(const Shape& matrices) { return matrices[matrices.rank() - 2]; }
  static int64_t columnsOf(const Shape& matrices) { return matrices[matrices.rank() - 1]; }
  int64_t longest(const Shape& matrices) const {
    return std::min(rowsOf(matrices) + std::min<int64_t>(highest, 0),
                    columnsOf(matrices) - std::max<int64_t>(lowest, 0));
  }

  bool upperAtLeft_ = true, lowerAtLeft_ = true;
};

/// A tensor full of the input `padding_value`, or of zeros where the op has no such input.
Tensor background(const KernelCall& call, int index, const Shape& shape) {
  DType dtype = call.input(0).dtype();
  if (index >= call.inputCount())
    return Tensor::zeros(dtype, shape);
  const Tensor& value = call.input(index);
  requireType(value, dtype, "padding_value");
  require(value.size() == 1, "padding_value must be a scalar, but has shape ", value.shape());
  return filled(shape, value);
}

void matrixDiagPart(KernelCall& call) {
  const Tensor& matrices = call.input(0);
  Band band(call, 1);
  requireRankAtLeast(matrices, 2, "input");
  band.requireWithin(matrices.shape());
  band.copy(Band::Direction::Pack, matrices,
            call.setOutput(0, background(call, 2, band.packedShape(matrices.shape()))));
}

void matrixDiag(KernelCall& call) {
  const Tensor& packed = call.input(0);
  Band band(call, 1);
  int own = band.count() > 1 ? 2 : 1;
  requireRankAtLeast(packed, own, "diagonal");
  require(own == 1 || packed.dim(packed.rank() - 2) == band.count(),
          "The number of diagonals provided in the input does not match the lower_diag_index and "
          "upper_diag_index range.");
  int64_t rows = call.inputCount() > 2 ? scalarIn(call.input(2), "num_rows") : -1;
  int64_t columns = call.inputCount() > 3 ? scalarIn(call.input(3), "num_cols") : -1;
  if (call.inputCount() > 4)
    requireRank(call.input(4), 0, "padding_value");
  int64_t longest = packed.dim(packed.rank() - 1);
  int64_t fewestRows = longest - std::min<int64_t>(band.highest, 0);
  int64_t fewestColumns = longest + std::max<int64_t>(band.lowest, 0);
  require(rows == -1 || rows >= fewestRows, "The number of rows is too small.");
  require(columns == -1 || columns >= fewestColumns, "The number of columns is too small.");
  if (rows == -1 && columns == -1)
    rows = columns = std::max(fewestRows, fewestColumns);
  rows = rows == -1 ? fewestRows : rows;
  columns = columns == -1 ? fewestColumns : columns;
  require(
      rows == fewestRows || columns == fewestColumns,
      "The number of rows or columns is not consistent with the specified d_lower, d_upper, and diagonal.");
  Shape shape = packed.shape().slice(0, packed.rank() - own).append(rows).append(columns);
  band.copy(Band::Direction::Unpack, call.setOutput(0, background(call, 4, shape)), packed);
}

void matrixSetDiag(KernelCall& call) {
  const Tensor& packed = call.input(1);
  Band band(call, 2);
  requireRankAtLeast(call.input(0), 2, "input");
  requireType(packed, call.input(0).dtype(), "diagonal");
  band.requireWithin(call.input(0).shape());
  Shape expected = band.packedShape(call.input(0).shape());
  require(packed.shape() == expected, "The diagonal must have shape ", expected, " for an input of shape ",
          call.input(0).shape(), ", but has shape ", packed.shape());
  Tensor& matrices = call.setOutput(0, call.take(0));
  matrices.makeWritable();
  band.copy(Band::Direction::Unpack, matrices, packed);
}

void matrixBandPart(KernelCall& call) {
  requireRankAtLeast(call.input(0), 2, "input");
  int rank = call.input(0).rank();
  int64_t rows = call.input(0).dim(rank - 2), columns = call.input(0).dim(rank - 1);
  int64_t lower = scalarIn(call.input(1), "num_lower"), upper = scalarIn(call.input(2), "num_upper");
  require(lower <= rows, "num_lower must be negative or less or equal to number of rows (", rows,
          ") got: ", lower);
  require(upper <= columns, "num_upper must be negative or less or equal to number of columns (", columns,
          ") got: ", upper);
  Tensor& result = call.setOutput(0, call.take(0));
  result.makeWritable();
  for (int64_t start = 0, row = 0, size = result.size(); start < size;
       start += columns, row = (row + 1) % rows) {
    int64_t begin = lower < 0 ? 0 : std::clamp<int64_t>(row - lower, 0, columns);
    int64_t end = upper < 0 ? columns : std::min(row + upper + 1, columns);
    zeroElements(result.dtype(), addressOf(result, start), begin);
    zeroElements(result.dtype(), addressOf(result, start + end), columns - end);
  }
}

} // namespace

KernelTable diagonalKernels() {
  static constexpr Kernel kTable[] = {
      {"Diag", diag},
      {"DiagPart", diagPart},
      {"MatrixDiag", matrixDiag},
      {"MatrixDiagV2", matrixDiag},
      {"MatrixDiagV3", matrixDiag},
      {"MatrixDiagPart", matrixDiagPart},
      {"MatrixDiagPartV2", matrixDiagPart},
      {"MatrixDiagPartV3", matrixDiagPart},
      {"MatrixSetDiag", matrixSetDiag},
      {"MatrixSetDiagV2", matrixSetDiag},
      {"MatrixSetDiagV3", matrixSetDiag},
      {"MatrixBandPart", matrixBandPart},
  };
  return kTable;
}

} // namespace tensorspool::runtime
