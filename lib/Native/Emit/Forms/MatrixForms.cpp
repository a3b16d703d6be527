// Ops on the main diagonal and the bands of matrices, and cross products, as recipes.
#include "Arithmetic.h"
#include "Recipes.h"

namespace tensorspool::native {

namespace {

using X = llvm::ArrayRef<Ir>;

/// A formula of each element's column less its row, and then of the inputs.
bool defineByDiagonal(Emitter& emitter, const Dims& dims, llvm::SmallVector<Array, 0> inputs,
                      std::function<Ir(Ir, X)> formula) {
  Code& code = emitter.code;
  Ir rows = dims.end()[-2], columns = dims.back();
  DType positions =
      Array{.dims = {rows, columns}}.size().value_or(INT64_MAX) < INT32_MAX ? DType::Int32 : DType::Int64;
  inputs.push_back(view(emitter, counting(code, positions, rows), {{rows, 0}, {code.index(1)}}));
  inputs.push_back(counting(code, positions, columns));
  return emitter.define(
      mapped(emitter, inputs[0].dtype, dims, inputs, 3, [&code, formula = std::move(formula)](X x) {
        return formula(code.CreateSub(x.back(), x.end()[-2]), x);
      }));
}

bool bandPart(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> lower = emitter.constantIn(1), upper = emitter.constantIn(2);
  if (input.rank() < 2 || !lower || !upper || emitter.in(1).rank() + emitter.in(2).rank() != 0)
    return false;
  int64_t below = lower->front(), above = upper->front();
  Ir fits = code.CreateICmpSLE(code.index(below), input.dims.end()[-2]);
  emitter.check(code.both(fits, code.CreateICmpSLE(code.index(above), input.dims.back())));
  return defineByDiagonal(emitter, input.dims, {input}, [&code, below, above](Ir diagonal, X x) {
    Ir zeros = llvm::Constant::getNullValue(x[0]->getType()), kept = x[0];
    if (below >= 0)
      kept =
          code.blend(code.CreateICmpSLT(diagonal, llvm::ConstantInt::getSigned(diagonal->getType(), -below)),
                     zeros, kept);
    if (above >= 0)
      kept =
          code.blend(code.CreateICmpSGT(diagonal, llvm::ConstantInt::getSigned(diagonal->getType(), above)),
                     zeros, kept);
    return kept;
  });
}

bool isScalar(Emitter& emitter, int operand, int64_t value) {
  return emitter.in(operand).rank() == 0 && emitter.constantIn(operand) == Integers{value};
}

/// Square matrices with `diagonals` on the main diagonal, and `rest` elsewhere.
bool defineWithDiagonals(Emitter& emitter, const Array& diagonals, const Array& rest) {
  Dims dims = diagonals.dims;
  dims.push_back(diagonals.dims.back());
  return defineByDiagonal(emitter, dims, {withUnitAxis(emitter, diagonals, diagonals.rank() - 1), rest},
                          [&code = emitter.code](Ir diagonal, X x) {
                            return code.blend(code.CreateIsNull(diagonal), x[0], x[1]);
                          });
}

bool diagonalMatrix(Emitter& emitter) {
  Array diagonals = emitter.in(0);
  return diagonals.rank() > 0 && diagonals.rank() < runtime::kMaxRank && isScalar(emitter, 1, 0) &&
         isScalar(emitter, 2, -1) && isScalar(emitter, 3, -1) && emitter.in(4).rank() == 0 &&
         defineWithDiagonals(emitter, diagonals, emitter.in(4));
}

bool isSquare(const Array& matrices) {
  return matrices.rank() >= 2 && matrices.dims.end()[-2] == matrices.dims.back();
}

bool setDiagonal(Emitter& emitter) {
  Array input = emitter.in(0), diagonals = emitter.in(1);
  return isSquare(input) && isScalar(emitter, 2, 0) &&
         llvm::equal(diagonals.dims, llvm::drop_end(input.dims)) &&
         defineWithDiagonals(emitter, diagonals, input);
}

bool diagonalPart(Emitter& emitter) {
  Array input = emitter.in(0);
  if (!isSquare(input) || !isScalar(emitter, 1, 0) || emitter.in(2).rank() != 0)
    return false;
  Code& code = emitter.code;
  Dims dims(llvm::drop_end(input.dims));
  input = code.fitsRegisters(input.dtype, Array{.dims = dims}.shape()) ? input : addressable(emitter, input);
  auto read = [&code, input](Index at) {
    at.at.push_back(at.at.back());
    return code.element(input, at);
  };
  return emitter.define(
      lazy(input.dtype, dims, input, 2, [&code, read](const Index& at) { return code.perLane(at, read); }));
}

bool cross(Emitter& emitter) {
  Code& code = emitter.code;
  Array a = emitter.in(0), b = emitter.in(1);
  if (a.rank() < 1 || a.dims != b.dims || known(a.dims.back()) != 3)
    return false;
  if (!code.fitsRegisters(a.dtype, a.shape()))
    for (Array* factor : {&a, &b})
      *factor = reusable(emitter, *factor);
  auto read = [&code, a, b](const Index& at) {
    auto term = [&](const Array& factor, int ahead) {
      Index source = at;
      source.at.back() = code.CreateURem(code.add(at.at.back(), code.index(ahead)), code.index(3));
      return code.element(factor, source);
    };
    Arithmetic m{code, a.dtype};
    Ir terms[] = {term(a, 1), term(b, 2), term(a, 2), term(b, 1)}, first = m.mul(terms[0], terms[1]);
    return m.sub(first, m.mul(terms[2], terms[3]));
  };
  return emitter.define(
      lazy(a.dtype, a.dims, {a, b}, 8, [&code, read](const Index& at) { return code.perLane(at, read); }));
}

} // namespace

void addMatrixForms(InlineForms& forms) {
  forms["MatrixBandPart"] = bandPart;
  forms["MatrixDiagV3"] = diagonalMatrix;
  forms["MatrixSetDiagV3"] = setDiagonal;
  forms["MatrixDiagPartV3"] = diagonalPart;
  forms["Cross"] = cross;
}

} // namespace tensorspool::native
