// TensorFlow rounds the result of each op. XLA fuses a product into a sum, multiplies by the reciprocal of a
// constant, and treats floats as reals in formulas such as log(exp(x)). Each of these can turn an exact zero
// into a negative number, or a whole number into less. So the first op of each such pair gets a result that
// XLA cannot see through.
#include "Builder.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Xla/Passes.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// The most terms that XLA may add one after another, and the length of the runs that longer sums are cut
/// into.
constexpr int64_t kLongestSum = 1024, kRun = 256;

/// Whether XLA can fold it.
bool isConstant(Value value, int depth = 4) {
  Operation* op = value.getDefiningOp();
  return constantOf(value) ||
         (op && depth > 0 && op->getNumRegions() == 0 &&
          llvm::all_of(op->getOperands(), [&](Value operand) { return isConstant(operand, depth - 1); }));
}

bool isPowerOfTwo(Value value) {
  DenseElementsAttr elements = constantOf(value);
  return elements && elements.isSplat() && elements.getSplatValue<APFloat>().getExactInverse(nullptr);
}

bool hasConstant(Operation* op) {
  return llvm::any_of(op->getOperands(), [](Value operand) { return isConstant(operand); });
}

/// Whether XLA may find that the op gives its operand's elements as they are, as `x / 1` and `abs(x * x)` do.
bool mayVanish(Operation* op) {
  return op->getNumRegions() > 0 || op->hasTrait<OpTrait::IsTerminator>() ||
         is(op, Trait::Moves, Trait::Indexes, Trait::Reduces, Op::Neg, Op::Abs, Op::Relu, Op::Cast,
            Op::SelectV2, Op::Select, Op::Maximum, Op::Minimum, Op::ReverseV2, Op::Pad,
            Op::XlaDynamicUpdateSlice) ||
         (is(op, Op::Mul, Op::Pow, Trait::Divides) && hasConstant(op));
}

bool reaches(Value value, auto wanted, int depth = 4) {
  return llvm::any_of(value.getUsers(), [&](Operation* user) {
    return is(user, wanted) ||
           (mayVanish(user) && (depth == 0 || llvm::any_of(user->getResults(), [&](Value next) {
                                  return reaches(next, wanted, depth - 1);
                                })));
  });
}

/// Whether XLA may turn the op into something that ends in a product, as it does `x ** 2`.
bool endsInProduct(Operation* op) {
  if (!is(op, Family::Product))
    return is(op, Op::Pow, Op::Prod, Op::L2Loss, Op::TanhGrad, Op::SigmoidGrad, Op::RsqrtGrad,
              Op::ReciprocalGrad);
  // Where each element is a sum of one term.
  auto sizeOf = [](Value value) { return typeOf(value).getNumElements(); };
  return llvm::all_of(op->getOperands(),
                      [&](Value operand) { return sizeOf(operand) <= sizeOf(op->getResult(0)); }) &&
         (is(op, Op::Einsum) ||
          sizeOf(op->getOperand(0)) * sizeOf(op->getOperand(1)) <= sizeOf(op->getResult(0)));
}

bool mustHide(Operation* op) {
  Value result = op->getResult(0);
  // Two constants in a row are merged.
  auto meetsConstant = [&](auto... wanted) {
    return hasConstant(op) && llvm::any_of(result.getUsers(), [&](Operation* user) {
             return is(user, wanted...) && hasConstant(user);
           });
  };
  if (is(op, Trait::Multiplies))
    return (reaches(result, Trait::Adds) && llvm::none_of(op->getOperands(), isPowerOfTwo)) ||
           meetsConstant(Op::Mul) ||
           (op->getOperand(0) == op->getOperands().back() && reaches(result, Op::Sqrt));
  if (endsInProduct(op) && reaches(result, Trait::Adds))
    return true;
  if (is(op, Trait::GivesPower))
    return reaches(result, Trait::TakesPower);
  // A product with a mask becomes a select, which loses NaN.
  if (is(op, Op::Cast))
    return dtypeOf(op->getOperand(0)) == runtime::DType::Bool && reaches(result, Op::Mul);
  return is(op, Op::AddV2, Op::Sub) && meetsConstant(Op::AddV2, Op::Sub);
}

Value hiddenDivisor(Builder& b, Value dividend, Value divisor) {
  return b.choose(b.test("IsNan", dividend), dividend, divisor);
}

/// Null unless the op is a mean, or a sum that is long.
Value sumInRuns(Builder& b, Operation* op) {
  Value terms = op->getOperand(0);
  Type dtype = typeOf(terms).getElementType();
  Integers axes;
  int64_t count = 1;
  for (int64_t given : constantIntegers(op->getOperand(1)).value_or(Integers())) {
    std::optional<int> axis = normalAxis(given, typeOf(terms).getRank());
    if (!axis || llvm::is_contained(axes, *axis))
      return {};
    count *= dimsOf(terms)[axes.emplace_back(*axis)];
  }
  if (axes.empty() || (is(op, Op::Sum) && count <= kLongestSum))
    return {};
  Type wide = dtype.isF64() ? dtype : b.getF32Type();
  terms = b.convert(terms, wide);
  llvm::sort(axes, std::greater());
  int64_t left = count;
  for (int64_t axis : axes)
    while (left > kLongestSum && dimsOf(terms)[axis] > 1) {
      Dims dims = dimsOf(terms);
      int64_t size = dims[axis], run = size > kLongestSum ? kRun : size, runs = llvm::divideCeil(size, run);
      dims[axis] = runs;
      Dims cut = dims;
      cut.insert(cut.begin() + axis + 1, run);
      terms = b.opaque(
          b.reshape(b.reduce("Sum", b.reshape(b.fit(terms, axis, runs * run), cut), axis + 1), dims));
      left = left / size * runs;
    }
  Value sum = b.reshape(b.reduce("Sum", terms, axes), dimsOf(op->getResult(0)));
  if (is(op, Op::Mean))
    sum = b.apply("RealDiv", {sum, hiddenDivisor(b, sum, b.number(count, wide))});
  return b.convert(sum, dtype);
}

} // namespace

void keepRounding(func::FuncOp function) {
  SmallVector<Operation*> ops, hidden;
  function.walk([&](Operation* op) {
    if (op->getNumResults() == 1 && !tfName(op).empty() &&
        isa<FloatType>(typeOf(op->getResult(0)).getElementType()))
      (mustHide(op) ? hidden : ops).push_back(op);
  });
  for (Operation* op : hidden) {
    Builder b(op);
    b.setInsertionPointAfter(op);
    Value result = op->getResult(0);
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    Value opaque = b.opaque(result);
    for (OpOperand* use : uses)
      use->set(opaque);
  }
  for (Operation* op : llvm::concat<Operation*>(ops, hidden)) {
    Builder b(op);
    if (is(op, Trait::Divides) && !isPowerOfTwo(op->getOperand(1)) &&
        (isConstant(op->getOperand(1)) || op->getOperand(1).getType() != op->getResult(0).getType()))
      op->setOperand(1, hiddenDivisor(b, op->getOperand(0), op->getOperand(1)));
    else if (Value sum = is(op, Op::Sum, Op::Mean) ? sumInRuns(b, op) : Value())
      op->getResult(0).replaceAllUsesWith(sum);
  }
}

} // namespace tensorspool::xla
