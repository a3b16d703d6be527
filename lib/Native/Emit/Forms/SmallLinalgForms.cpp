// Factorisations and solves of one small matrix, unrolled at its size with a vector for each row.
#include "Arithmetic.h"
#include "Recipes.h"
#include "tensorspool/Native/VectorMath.h"

#include <cfloat>

namespace tensorspool::native {

namespace {

constexpr int64_t kLargestOrder = 8;

using Rows = llvm::SmallVector<Ir>;

/// Without the axes in front, if it is a batch of one, as in a tile.
Array matrixIn(Emitter& emitter, int operand) {
  Array input = emitter.in(operand);
  bool isOne = input.rank() > 2 && input.rank() == emitter.in(0).rank() &&
               llvm::all_of(llvm::drop_end(input.dims, 2), [](Ir dim) { return known(dim) == 1; });
  return isOne ? reshaped(emitter, input, Dims(llvm::ArrayRef(input.dims).take_back(2))) : input;
}

/// Nothing unless the operand is one small matrix.
std::optional<Rows> rowsOf(Emitter& emitter, int operand, bool square, bool flip = false) {
  Array matrix = matrixIn(emitter, operand);
  if (matrix.rank() != 2 || emitter.in(operand).rank() != emitter.in(0).rank() || isHalf(matrix.dtype) ||
      matrix.size().value_or(0) == 0 ||
      std::max(known(matrix.dims[0]), known(matrix.dims[1])) > kLargestOrder ||
      (square && matrix.dims[0] != matrix.dims[1]))
    return std::nullopt;
  Code& code = emitter.code;
  int lanes = *known(matrix.dims[1]);
  Rows rows;
  for (int64_t row = 0; row < known(matrix.dims[0]); ++row) {
    Index at{.at = {code.index(flip ? 0 : row), code.index(flip ? row : 0)},
             .axis = lanes == 1 ? -1 : !flip,
             .lanes = lanes};
    Ir entries = code.spread(code.element(matrix, at), lanes);
    rows.push_back(flip ? Arithmetic{code, matrix.dtype}.conjugate(entries) : entries);
  }
  return rows;
}

bool defineRows(Emitter& emitter, const Rows& rows, int result = 0) {
  Code& code = emitter.code;
  Array matrix{.kind = Array::Registers, .dtype = emitter.in(0).dtype, .chunks = rows};
  matrix.dims.assign(emitter.in(0).rank() - 2, code.index(1));
  matrix.dims.append({code.index(rows.size()), code.index(Code::lanesOf(rows[0]))});
  return emitter.define(
      code.fitsRegisters(matrix.dtype, matrix.shape()) ? matrix : emitter.frame.copyOf(matrix), result);
}

struct Eliminator : Arithmetic {
  Ir entry(Ir row, int column) const { return code.lanesAt(row, column, 1); }
  Ir scaled(Ir row, Ir factor) const { return mul(row, code.spread(factor, Code::lanesOf(row))); }
  /// By the reciprocal, as in TensorFlow's substitution.
  Ir over(Ir row, Ir divisor) const { return scaled(row, divide(number(divisor, 1), divisor)); }

  /// In each lane, `onIt` for that column and `others` for the rest, or with `andLeft` for those to its
  /// right.
  Ir atColumn(int column, Ir onIt, Ir others, bool andLeft = false) const {
    Ir columns = code.ramp(code.getInt32Ty(), Code::lanesOf(others)), chosen = number(columns, column);
    return select(andLeft ? code.CreateICmpSLE(columns, chosen) : code.CreateICmpEQ(columns, chosen), onIt,
                  others);
  }

  Rows identity(int rows, int columns) const {
    Ir zeros = code.zero(dtype, columns);
    return llvm::map_to_vector(llvm::seq(rows),
                               [&](int row) { return atColumn(row, number(zeros, 1), zeros); });
  }

  /// I - scale v v', where v is 1 and then `tail`, and acts on the last rows of a matrix.
  struct Reflection {
    Ir scale;
    Rows tail;
  };
  void reflect(const Reflection& reflection, Rows& matrix) const {
    llvm::MutableArrayRef<Ir> rows = llvm::MutableArrayRef(matrix).take_back(reflection.tail.size() + 1);
    Ir along = rows[0];
    for (auto [row, weight] : llvm::zip(rows.drop_front(), reflection.tail))
      along = add(along, scaled(row, weight));
    Ir keeps = equal(reflection.scale, number(reflection.scale, 0));
    along = select(keeps, number(along, 0), scaled(along, reflection.scale));
    rows[0] = sub(rows[0], along);
    for (auto [row, weight] : llvm::zip(rows.drop_front(), reflection.tail))
      row = sub(row, scaled(along, weight));
  }

  /// Clears a column below the diagonal, with TensorFlow's choice of sign.
  Reflection clearColumn(Rows& matrix, int column) const {
    Ir head = entry(matrix[column], column), zero = number(head, 0), squares = zero;
    Rows tail;
    for (Ir row : llvm::drop_begin(matrix, column + 1)) {
      tail.push_back(entry(row, column));
      squares = add(squares, mul(tail.back(), tail.back()));
    }
    Ir isClear = lessEqual(squares, number(head, dtype == DType::Float32 ? FLT_MIN : DBL_MIN));
    Ir length = intrinsic(llvm::Intrinsic::sqrt, add(mul(head, head), squares));
    Ir diagonal = select(lessEqual(zero, head), negate(length), length), gap = sub(head, diagonal);
    for (Ir& weight : tail)
      weight = select(isClear, zero, divide(weight, gap));
    Reflection reflection{select(isClear, zero, divide(negate(gap), diagonal)), tail};
    reflect(reflection, matrix);
    Ir top = matrix[column], zeros = number(top, 0);
    top = atColumn(column, code.spread(select(isClear, head, diagonal), Code::lanesOf(top)), top);
    matrix[column] = atColumn(column - 1, zeros, top, true);
    for (Ir& row : llvm::drop_begin(matrix, column + 1))
      row = atColumn(column, zeros, row, true);
    return reflection;
  }

  /// Reads only the one triangle of the matrix.
  void substitute(const Rows& matrix, Rows& sides, bool lower) const {
    int order = matrix.size();
    for (int step = 0; step < order; ++step) {
      int row = lower ? step : order - 1 - step;
      sides[row] = over(sides[row], entry(matrix[row], row));
      for (int other = lower ? row + 1 : 0; other < (lower ? order : row); ++other)
        sides[other] = sub(sides[other], scaled(sides[row], entry(matrix[other], row)));
    }
  }

  /// Gaussian elimination with partial pivoting. Returns whether no pivot was zero, nor the first one NaN.
  /// If there is a `sign`, each exchange of rows negates it, and a pivot of zero is passed over.
  Ir triangulate(Rows& matrix, Rows& sides, Ir* sign = nullptr) const {
    Ir regular = code.CreateNot(isNan(entry(matrix[0], 0)));
    for (size_t pivot = 0; pivot < matrix.size(); ++pivot) {
      Ir isLargest = code.getTrue();
      for (size_t row = pivot + 1; row < matrix.size(); ++row)
        isLargest = code.both(
            isLargest, parts().lessEqual(abs(entry(matrix[row], pivot)), abs(entry(matrix[pivot], pivot))));
      exchangeUnless(isLargest, pivot, matrix, sides, sign);
      Ir diagonal = entry(matrix[pivot], pivot);
      regular = code.both(regular, code.CreateNot(equal(diagonal, number(diagonal, 0))));
      if (sign)
        diagonal = select(equal(diagonal, number(diagonal, 0)), number(diagonal, 1), diagonal);
      for (size_t row = pivot + 1; row < matrix.size(); ++row) {
        Ir factor = divide(entry(matrix[row], pivot), diagonal);
        matrix[row] = sub(matrix[row], scaled(matrix[pivot], factor));
        sides[row] = sub(sides[row], scaled(sides[pivot], factor));
      }
    }
    return regular;
  }

  /// A branch, since a loop's matrices mostly want the same order of rows at each step.
  void exchangeUnless(Ir inOrder, size_t pivot, Rows& matrix, Rows& sides, Ir* sign) const {
    if (known(inOrder).value_or(0) != 0)
      return;
    llvm::BasicBlock *before = code.GetInsertBlock(), *exchange = code.block(), *done = code.block();
    code.CreateCondBr(inOrder, done, exchange);
    code.SetInsertPoint(exchange);
    Rows moved[] = {matrix, sides};
    Ir flipped = sign ? *sign : nullptr;
    for (size_t row = pivot + 1; row < matrix.size(); ++row) {
      Ir larger = parts().less(abs(entry(moved[0][pivot], pivot)), abs(entry(moved[0][row], pivot)));
      flipped = sign ? select(larger, negate(flipped), flipped) : nullptr;
      for (Rows& rows : moved)
        std::tie(rows[pivot], rows[row]) =
            std::pair(select(larger, rows[row], rows[pivot]), select(larger, rows[pivot], rows[row]));
    }
    code.CreateBr(done);
    code.SetInsertPoint(done);
    if (sign)
      *sign = code.phi(*sign, before, flipped, exchange);
    for (auto [rows, changed] : llvm::zip(std::array{&matrix, &sides}, moved))
      for (size_t row = pivot; row < rows->size(); ++row)
        (*rows)[row] = code.phi((*rows)[row], before, changed[row], exchange);
  }
};

bool cholesky(Emitter& emitter) {
  std::optional<Rows> matrix = rowsOf(emitter, 0, true);
  if (!matrix || isComplex(emitter.in(0).dtype))
    return false;
  Code& code = emitter.code;
  Eliminator m{{code, emitter.in(0).dtype}};
  int order = matrix->size();
  Ir zero = code.zero(m.dtype), failed = code.getFalse();
  Rows root(order * order, zero);
  // In TensorFlow's order, whose rounding decides whether a nearly singular matrix is positive definite.
  auto reduced = [&](int row, int column) {
    Ir sum = nullptr;
    for (int earlier = 0; earlier < column; ++earlier) {
      Ir term = m.mul(root[row * order + earlier], root[column * order + earlier]);
      sum = sum ? m.add(sum, term) : term;
    }
    Ir entry = m.entry((*matrix)[row], column);
    return sum ? m.sub(entry, sum) : entry;
  };
  for (int column = 0; column < order; ++column) {
    Ir pivot = reduced(column, column);
    failed = code.either(failed, m.lessEqual(pivot, zero));
    Ir diagonal = root[column * order + column] = m.intrinsic(llvm::Intrinsic::sqrt, pivot);
    for (int row = column + 1; row < order; ++row)
      root[row * order + column] = m.divide(reduced(row, column), diagonal);
  }
  // As TensorFlow does for a matrix that is not positive definite.
  for (int row = 0; row < order; ++row)
    for (Ir& entry : llvm::MutableArrayRef(root).slice(row * order, row + 1))
      entry = m.select(failed, m.number(zero, NAN), entry);
  Array result{.kind = Array::Registers, .dtype = m.dtype, .dims = emitter.in(0).dims, .chunks = root};
  return emitter.define(code.fitsRegisters(m.dtype, result.shape()) ? result : emitter.frame.copyOf(result));
}

bool solve(Emitter& emitter) {
  Code& code = emitter.code;
  llvm::StringRef name = tfName(emitter.op);
  bool adjoint = boolAttribute(emitter.op, "adjoint");
  std::optional<Rows> matrix = rowsOf(emitter, 0, true, adjoint);
  std::optional<Rows> sides = name == "MatrixInverse" ? matrix : rowsOf(emitter, 1, false);
  if (!matrix || !sides || matrix->size() != sides->size())
    return false;
  Eliminator m{{code, emitter.in(0).dtype}};
  if (name == "MatrixTriangularSolve") {
    m.substitute(*matrix, *sides, boolAttribute(emitter.op, "lower", true) != adjoint);
    return defineRows(emitter, *sides);
  }
  if (name == "MatrixInverse")
    sides = m.identity(sides->size(), sides->size());
  emitter.check(m.triangulate(*matrix, *sides),
                name == "MatrixInverse" ? "Input is not invertible." : "Input matrix is not invertible.");
  m.substitute(*matrix, *sides, false);
  return defineRows(emitter, *sides);
}

/// The pivots of floats are multiplied as doubles, and those of doubles by their logarithms, so that nothing
/// overflows on the way.
bool determinant(Emitter& emitter) {
  Code& code = emitter.code;
  std::optional<Rows> matrix = rowsOf(emitter, 0, true);
  DType dtype = emitter.in(0).dtype;
  if (!matrix || isComplex(dtype))
    return false;
  Eliminator m{{code, dtype}};
  Ir zero = code.zero(dtype), sign = m.number(zero, 1);
  Rows none(matrix->size(), zero);
  m.triangulate(*matrix, none, &sign);
  bool multiplies = dtype == DType::Float32;
  Ir total = llvm::ConstantFP::get(code.getDoubleTy(), multiplies);
  for (auto [position, row] : llvm::enumerate(*matrix)) {
    Ir pivot = m.entry(row, position), size = m.abs(pivot);
    sign = m.mul(sign, m.select(m.less(zero, size), code.CreateCopySign(m.number(zero, 1), pivot), size));
    total = multiplies ? code.CreateFMul(total, code.CreateFPExt(size, total->getType()))
                       : m.add(total, math::log(code, size));
  }
  auto define = [&](Ir value, int result) {
    return emitter.define({.kind = Array::Registers,
                           .dtype = dtype,
                           .dims = Dims(emitter.in(0).rank() - 2, code.index(1)),
                           .chunks = {value}},
                          result);
  };
  auto narrowed = [&](Ir value) { return code.CreateFPCast(value, zero->getType()); };
  if (emitter.op->getNumResults() == 1)
    return define(m.mul(sign, narrowed(multiplies ? total : math::exp(code, total))), 0);
  return define(sign, 0) && define(narrowed(multiplies ? math::log(code, total) : total), 1);
}

bool qr(Emitter& emitter) {
  std::optional<Rows> matrix = rowsOf(emitter, 0, false);
  if (!matrix || isComplex(emitter.in(0).dtype))
    return false;
  Eliminator m{{emitter.code, emitter.in(0).dtype}};
  int rows = matrix->size(), steps = std::min(rows, Code::lanesOf(matrix->front()));
  int inner = boolAttribute(emitter.op, "full_matrices") ? rows : steps;
  llvm::SmallVector<Eliminator::Reflection> reflections;
  for (int column = 0; column < steps; ++column)
    reflections.push_back(m.clearColumn(*matrix, column));
  Rows basis = m.identity(rows, inner);
  for (const Eliminator::Reflection& reflection : llvm::reverse(reflections))
    m.reflect(reflection, basis);
  matrix->truncate(inner);
  return defineRows(emitter, basis, 0) && defineRows(emitter, *matrix, 1);
}

} // namespace

void addSmallLinalgForms(InlineForms& forms) {
  forms["Qr"] = qr;
  forms["MatrixDeterminant"] = forms["LogMatrixDeterminant"] = determinant;
  forms["Cholesky"] = cholesky;
  forms["MatrixSolve"] = forms["MatrixTriangularSolve"] = forms["MatrixInverse"] = solve;
}

} // namespace tensorspool::native
