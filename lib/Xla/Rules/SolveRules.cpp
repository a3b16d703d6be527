// Linear systems. TensorFlow raises when elimination meets a pivot of exactly zero. XLA's own solver factors
// by reflections, which seldom give an exact zero, so the elimination is spelled out here.
#include "Step.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// Works on tensors of shape [batch, n, columns].
class Solver {
public:
  Solver(Builder& b, int64_t batch, int64_t n, Type dtype)
      : b(b), batch_(batch), n_(n), dtype_(dtype), rows_(widened(b.iota(n), 1)) {}

  Bool onDiagonal() { return equal(rows_, b.iota(n_)); }

  /// Makes the first n columns upper triangular, with partial pivoting. What lies below is left over.
  Value eliminate(Value system) {
    return repeat(n_ - 1, system, [&](const Int& k, Value matrix) {
      Bool isPivot = equal(rows_, pivotOf(matrix, k));
      Value pivotRow = b.reduce("Sum", b.choose(isPivot, matrix, b.blank({}, dtype_)), 1);
      matrix = b.choose(isPivot, line(matrix, 1, k), matrix);
      Value factors = apply("RealDiv", line(matrix, 2, k), line(pivotRow, 2, k));
      Value reduced = apply("Sub", matrix, rounded(apply("Mul", factors, pivotRow)));
      return b.choose(rows_ > k, reduced, b.choose(rows_ < k, matrix, pivotRow));
    });
  }

  Value substitute(Value upper, Value sides) {
    return repeat(n_, sides, [&](const Int& step, Value rest) {
      Int k = Int(n_ - 1) - step;
      Value column = line(upper, 2, k), solved = apply("RealDiv", line(rest, 1, k), line(column, 1, k));
      return b.choose(rows_ < k, apply("Sub", rest, apply("Mul", column, solved)),
                      b.choose(rows_ > k, rest, solved));
    });
  }

private:
  Value apply(StringRef name, Value x, Value y) { return b.elementwise(name, dtype_, {x, y}); }

  /// Keeps a product from being fused with a sum, whose exact result would miss TensorFlow's zeros.
  Value rounded(Value product) {
    Value zero = b.blank({}, dtype_);
    return b.choose(b.test("Equal", {product, zero}), zero, product);
  }

  /// A row or a column, with its axis kept.
  Value line(Value matrix, int axis, const Int& index) {
    SmallVector<Int> corner(3, 0);
    Dims dims = dimsOf(matrix);
    corner[axis] = index;
    dims[axis] = 1;
    return b.slice(matrix, b.pack(corner), dims);
  }

  Int pivotOf(Value matrix, const Int& k) {
    auto complex = dyn_cast<ComplexType>(dtype_);
    Type real = complex ? complex.getElementType() : dtype_;
    Value sizes = b.elementwise(complex ? "ComplexAbs" : "Abs", real, line(matrix, 2, k));
    Value largest = b.shaped("ArgMax", {batch_, 1}, b.getI32Type(),
                             {b.choose(rows_ >= k, sizes, b.blank({}, real)), b.scalar(1)});
    return max(widened(Int(&b, largest), 1), k);
  }

  Value repeat(int64_t count, Value start, function_ref<Value(const Int&, Value)> step) {
    if (count <= 1)
      return count == 1 ? step(0, start) : start;
    return xla::repeat(b, count, start, [&](const Int& counter, ValueRange variables) {
      return SmallVector<Value>{step(counter, variables[0])};
    })[0];
  }

  Builder& b;
  int64_t batch_, n_;
  Type dtype_;
  Int rows_;
};

Value adjointOf(Builder& b, Value matrices) {
  Type dtype = typeOf(matrices).getElementType();
  return b.shaped(isa<ComplexType>(dtype) ? "ConjugateTranspose" : "Transpose", dimsOf(matrices), dtype,
                  {matrices, b.vector({0, 2, 1})});
}

Outcome solve(Step& at) {
  Builder& b = at.b;
  bool inverts = tfName(at.op) == "MatrixInverse";
  Item left = at.pinShape(at.in(0)), right = inverts ? left : at.pinShape(at.in(1));
  at.check(left.rank() >= 2 && left.bounds.back() == left.bounds[left.rank() - 2],
           "Input matrix must be square.");
  at.check(right.rank() == left.rank() &&
               ArrayRef(left.bounds).drop_back() == ArrayRef(right.bounds).drop_back(),
           "Input matrix and rhs are incompatible.");
  if (llvm::is_contained(right.bounds, 0))
    return give(right);

  int64_t n = left.bounds.back(), width = right.bounds.back();
  int64_t batch = llvm::product_of(ArrayRef(left.bounds).drop_back(2));
  Solver solver(b, batch, n, left.dtype);
  Value matrices = b.reshape(left.data, {batch, n, n});
  if (boolAttribute(at.op, "adjoint"))
    matrices = adjointOf(b, matrices);
  Value sides = inverts ? b.broadcast(b.convert(b.valueOf(solver.onDiagonal()), left.dtype), {batch, n, n})
                        : b.reshape(right.data, {batch, n, width});
  Value system = solver.eliminate(
      b.shaped("ConcatV2", {batch, n, n + width}, left.dtype, {matrices, sides, b.scalar(2)}));

  // TensorFlow's search for the smallest pivot sees a NaN only in the first place.
  Value upper = b.fit(system, 2, n), corner = b.fit(matrices, {1, 1});
  at.check(all(!solver.onDiagonal() || b.test("NotEqual", {upper, b.blank({}, left.dtype)})) &&
               all(b.test("Equal", {corner, corner})),
           inverts ? "Input is not invertible." : "Input matrix is not invertible.");
  sides = b.slice(system, b.vector({0, 0, n}), {batch, n, width});
  return give(Item::tensor(b.reshape(solver.substitute(upper, sides), right.bounds)));
}

} // namespace

void addSolveRules(Rules& rules) { rules["MatrixSolve"] = rules["MatrixInverse"] = solve; }

} // namespace tensorspool::xla
