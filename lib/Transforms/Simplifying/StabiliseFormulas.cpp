// tf.function rewrites some formulas before it runs them, and programs have come to rely on that: as written,
// log(softmax(x)) is infinite for large logits, and log(1 + x) is 0 for a small x. These are the rewrites of
// Grappler that can change the kind of a result, each under Grappler's conditions. Those that only change the
// order of rounding are left out.
#include "Rewriting.h"

#include <mlir/IR/TypeUtilities.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// The real number that each element of an inexact constant is.
std::optional<double> uniformValue(Value value) {
  DenseElementsAttr constant = constantOf(value);
  if (!constant) {
    // Inference leaves large tensors unfolded.
    if (Operation* fill = producer(value, Op::Fill); fill && shapeOf(value).isFull())
      return uniformValue(fill->getOperand(1));
    return producer(value, Op::OnesLike) && shapeOf(value).isFull() ? std::optional(1.0) : std::nullopt;
  }
  if (!constant.isSplat())
    return std::nullopt;
  if (isFloating(dtypeOf(value)))
    return constant.getSplatValue<APFloat>().convertToDouble();
  if (!isComplex(dtypeOf(value)))
    return std::nullopt;
  auto number = constant.getSplatValue<std::complex<APFloat>>();
  return number.imag().isZero() ? std::optional(number.real().convertToDouble()) : std::nullopt;
}

/// Whether broadcasting with `constant` is known to leave the shape of `value` as it is.
bool keepsShape(Value constant, Value value) {
  runtime::Shape small = shapeOf(constant), large = shapeOf(value);
  return small.isFull() && large.rank() >= small.rank() &&
         llvm::all_of(llvm::zip(llvm::reverse(small), llvm::reverse(large)), [](auto dims) {
           return std::get<0>(dims) == 1 || std::get<0>(dims) == std::get<1>(dims);
         });
}

bool isUniform(Value constant, double number, Value other) {
  return uniformValue(constant) == number && keepsShape(constant, other);
}

/// The op that computes the value, if one op alone reads that.
Operation* privateProducer(Value value) {
  return llvm::all_equal(value.getUsers()) ? value.getDefiningOp() : nullptr;
}

/// Grappler sees no formula that spans the edge of a loop or a branch.
Operation* producerBeside(Operation* user, Operation* candidate) {
  return candidate && candidate->getBlock() == user->getBlock() ? candidate : nullptr;
}

Operation* privateInput(Operation* op) { return producerBeside(op, privateProducer(op->getOperand(0))); }

Value compute(PatternRewriter& rewriter, Operation* at, Op op, Type type, ValueRange operands) {
  NamedAttribute dtype("T", TypeAttr::get(getElementTypeOrSelf(operands[0])));
  return createTf(rewriter, at->getLoc(), op, type, operands, dtype)->getResult(0);
}

LogicalResult replace(PatternRewriter& rewriter, Operation* old, Op op, ValueRange operands) {
  rewriter.replaceOp(old, compute(rewriter, old, op, old->getResult(0).getType(), operands));
  return success();
}

LogicalResult forward(PatternRewriter& rewriter, Operation* old, Value value) {
  rewriter.replaceOp(old, value);
  return success();
}

/// x + 0, x * 1 and the like are x, and 0 - x is -x. That shows in the sign of a zero, and it joins the two
/// halves of another formula, as in log(softmax(x) / 1).
struct DropNeutralOperand : PatternOn<Op::AddV2, Op::Sub, Op::Mul, Op::RealDiv, Op::Div> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    if (!isFloating(dtypeOf(op->getResult(0))))
      return failure();
    auto isNeutral = [&](Value operand, Value other) {
      return shapeOf(operand).rank() == 0 && isUniform(operand, is(op, Trait::Adds) ? 0 : 1, other);
    };
    Value x = op->getOperand(0), y = op->getOperand(1);
    if (isNeutral(y, x))
      return forward(rewriter, op, x);
    if (!isNeutral(x, y))
      return failure();
    if (is(op, Op::AddV2, Op::Mul))
      return forward(rewriter, op, y);
    return replace(rewriter, op, is(op, Op::Sub) ? Op::Neg : Op::Reciprocal, y);
  }
};

/// 1 / (1 / x) is x, even where 1 / x is flushed to zero.
struct CancelReciprocals : PatternOn<Op::Reciprocal> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Operation* inner = producerBeside(op, producer(op->getOperand(0), Op::Reciprocal));
    return inner ? forward(rewriter, op, inner->getOperand(0)) : failure();
  }
};

struct LogOfSoftmax : PatternOn<Op::Log> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Operation* softmax = privateInput(op);
    if (!is(softmax, Op::Softmax))
      return failure();
    (void)replace(rewriter, op, Op::LogSoftmax, softmax->getOperand(0));
    rewriter.eraseOp(softmax);
    return success();
  }
};

/// log(1 + x) is log1p(x). Grappler first gathers the constants of a sum, and adds up its terms of one shape.
struct LogOfOnePlus : PatternOn<Op::Log> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Operation* sum = producerBeside(op, producer(op->getOperand(0), Op::AddV2));
    if (!sum)
      return failure();
    for (int one : {0, 1})
      if (isUniform(sum->getOperand(one), 1, sum->getOperand(1 - one)))
        return replace(rewriter, op, Op::Log1p, sum->getOperand(1 - one));

    SmallVector<Value> terms, pending(llvm::reverse(sum->getOperands()));
    double constant = 0;
    while (!pending.empty()) {
      Value term = pending.pop_back_val();
      Operation* inner = term.hasOneUse() ? producerBeside(op, producer(term, Op::AddV2)) : nullptr;
      if (std::optional<double> number = uniformValue(term); number && shapeOf(term).rank() == 0)
        constant += *number;
      else if (inner)
        llvm::append_range(pending, llvm::reverse(inner->getOperands()));
      else
        terms.push_back(term);
    }
    if (constant != 1 || terms.empty() || shapeOf(terms[0]).rank() < (terms.size() > 1 ? 1 : 0) ||
        !llvm::all_equal(llvm::map_range(terms, shapeOf)))
      return failure();
    Value rest = terms[0];
    for (Value term : llvm::drop_begin(terms))
      rest = compute(rewriter, sum, Op::AddV2, sum->getResult(0).getType(), {rest, term});
    return replace(rewriter, op, Op::Log1p, rest);
  }
};

struct ExpMinusOne : PatternOn<Op::Sub> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Operation* exp = producerBeside(op, producer(op->getOperand(0), Op::Exp));
    if (!exp || !isUniform(op->getOperand(1), 1, op->getOperand(0)))
      return failure();
    return replace(rewriter, op, Op::Expm1, exp->getOperand(0));
  }
};

/// A root differs from a power at -0 and at -infinity, and a complex power is inexact even for 1 and 2.
struct SimplePower : PatternOn<Op::Pow> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Value x = op->getOperand(0), y = op->getOperand(1);
    std::optional<double> exponent = uniformValue(y);
    if (!exponent || (shapeOf(y).rank() != 0 && !keepsShape(y, x)))
      return failure();
    constexpr std::pair<double, Op> kForms[] = {
        {2, Op::Square}, {0.5, Op::Sqrt}, {-0.5, Op::Rsqrt}, {-1, Op::Reciprocal}, {0, Op::OnesLike}};
    for (auto [number, form] : kForms)
      if (exponent == number)
        return replace(rewriter, op, form, x);
    if (exponent == 3)
      return replace(rewriter, op, Op::Mul, {x, compute(rewriter, op, Op::Square, x.getType(), x)});
    return exponent == 1 ? forward(rewriter, op, x) : failure();
  }
};

/// not (x < y) is x >= y, and so is false for a NaN.
struct NegatedComparison : PatternOn<Op::LogicalNot> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Operation* comparison = privateInput(op);
    constexpr std::pair<Op, Op> kOpposites[] = {{Op::Less, Op::GreaterEqual},
                                                {Op::GreaterEqual, Op::Less},
                                                {Op::Greater, Op::LessEqual},
                                                {Op::LessEqual, Op::Greater}};
    for (auto [written, opposite] : kOpposites)
      if (is(comparison, written) && isFloating(dtypeOf(comparison->getOperand(0)))) {
        (void)replace(rewriter, op, opposite, comparison->getOperands());
        rewriter.eraseOp(comparison);
        return success();
      }
    return failure();
  }
};

/// max(f(x)) is f(max(x)), and argmax(f(x)) is argmax(x), which has no ties where f saturates.
struct ExtremeOfMonotonic
    : PatternOn<Op::ArgMax, Op::ArgMin, Op::Max, Op::Min, Op::MaxPool, Op::MaxPoolV2, Op::MaxPool3D> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    bool findsPlace = is(op, Op::ArgMax, Op::ArgMin),
         pools = is(op, Op::MaxPool, Op::MaxPoolV2, Op::MaxPool3D);
    Operation* function = privateInput(op);
    bool flips = !pools && is(function, Trait::Decreases);
    if ((!flips && !is(function, Trait::Increases)) || isFusedWithItsInput(function) ||
        llvm::count(op->getOperands(), op->getOperand(0)) > 1)
      return failure();
    SmallVector<Value> operands = op->getOperands();
    operands[0] = function->getOperand(0);
    Type type = op->getResult(0).getType();
    Op kind = flips ? opposite(op) : traitsOf(op).op;
    Value extreme = createTf(rewriter, op->getLoc(), kind, type, operands, op->getAttrs())->getResult(0);
    rewriter.replaceOp(op, findsPlace ? extreme
                                      : compute(rewriter, function, traitsOf(function).op, type, extreme));
    rewriter.eraseOp(function);
    return success();
  }

  static Op opposite(Operation* op) {
    return is(op, Op::Max)      ? Op::Min
           : is(op, Op::Min)    ? Op::Max
           : is(op, Op::ArgMax) ? Op::ArgMin
                                : Op::ArgMax;
  }
  static bool isFusedWithItsInput(Operation* function) {
    return is(function, Op::Relu, Op::Relu6) &&
           is(function->getOperand(0).getDefiningOp(), Op::BiasAdd, Op::FusedBatchNorm, Op::FusedBatchNormV2,
              Op::FusedBatchNormV3);
  }
};

} // namespace

void stabiliseFormulas(func::FuncOp function) {
  if (rewriteGreedily<DropNeutralOperand>(function))
    simplify(function);
  // Last ops come first, as in Grappler: argmax(log(softmax(x))) loses its logarithm and keeps its softmax.
  rewriteGreedily<CancelReciprocals, LogOfSoftmax, LogOfOnePlus, ExpMinusOne, SimplePower, NegatedComparison,
                  ExtremeOfMonotonic>(function);
}

} // namespace tensorspool
