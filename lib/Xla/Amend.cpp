#include "Amend.h"

#include "Builder.h"
#include "tensorspool/Analysis/Ops.h"

#include <llvm/ADT/StringMap.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// Gives the value that replaces the op's result, or null to keep the op. The builder stands before the op.
using Amendment = Value (*)(Builder&, Operation*);

Type elementType(Value tensor) { return typeOf(tensor).getElementType(); }

Bool compare(Builder& b, StringRef name, ValueRange operands) {
  return {&b, b.elementwise(name, b.getI1Type(), operands)};
}

Value real(Builder& b, FloatType type, const APFloat& number) {
  return b.constant(DenseElementsAttr::get(RankedTensorType::get({}, type), number));
}

Value nan(Builder& b, FloatType type) { return real(b, type, APFloat::getNaN(type.getFloatSemantics())); }

/// The op on another first operand, with a result of another dtype.
Value cloneOn(Builder& b, Operation* op, Value operand, Type dtype) {
  Operation* copy = b.clone(*op);
  copy->setOperand(0, operand);
  copy->getResult(0).setType(typeOf(op->getResult(0)).clone(dtype));
  return copy->getResult(0);
}

/// XLA's minimum and maximum may drop a NaN.
Value keepNan(Builder& b, Operation* op) {
  if (!isa<FloatType>(elementType(op->getResult(0))))
    return {};
  Value result = b.clone(*op)->getResult(0);
  for (Value operand : op->getOperands())
    result = b.choose(compare(b, "IsNan", operand), operand, result);
  return result;
}

Value keepNanInReduction(Builder& b, Operation* op) {
  auto type = dyn_cast<FloatType>(elementType(op->getResult(0)));
  if (!type)
    return {};
  Value hasNan = b.shaped("Any", dimsOf(op->getResult(0)), b.getI1Type(),
                          {compare(b, "IsNan", op->getOperand(0)).value, op->getOperand(1)},
                          b.getNamedAttr("keep_dims", b.getBoolAttr(boolAttribute(op, "keep_dims"))));
  return b.choose({&b, hasNan}, nan(b, type), b.clone(*op)->getResult(0));
}

/// In TensorFlow an element wins only by beating the worst finite number, which a NaN does not.
Value passOverNan(Builder& b, Operation* op) {
  Value input = op->getOperand(0);
  auto type = dyn_cast<FloatType>(elementType(input));
  if (!type)
    return {};
  bool isMax = tfName(op) == "ArgMax";
  Value worst = real(b, type, APFloat::getLargest(type.getFloatSemantics(), /*Negative=*/isMax));
  return cloneOn(b, op, b.choose(compare(b, isMax ? "Greater" : "Less", {input, worst}), input, worst),
                 elementType(op->getResult(0)));
}

/// The lower limit wins where the two cross.
Value clip(Builder& b, Operation* op) {
  Value input = op->getOperand(0), low = op->getOperand(1), high = op->getOperand(2);
  auto fits = [&](Value limit) { return dimsOf(limit).empty() || dimsOf(limit) == dimsOf(input); };
  if (isa<ComplexType>(elementType(input)) || !fits(low) || !fits(high))
    return {};
  input = b.choose(compare(b, "Less", {high, input}), high, input);
  return b.choose(compare(b, "Less", {input, low}), low, input);
}

/// TensorFlow sums integers in 64 bits.
Value widenMean(Builder& b, Operation* op) {
  Type dtype = elementType(op->getResult(0));
  if (!dtype.isInteger() || dtype.isInteger(64))
    return {};
  return b.convert(cloneOn(b, op, b.convert(op->getOperand(0), b.getI64Type()), b.getI64Type()), dtype);
}

Value clampShift(Builder& b, Operation* op) {
  Type dtype = elementType(op->getResult(0));
  Value most = b.convert(b.scalar(dtype.getIntOrFloatBitWidth() - 1), dtype);
  Value count = b.elementwise("Maximum", dtype, {op->getOperand(1), b.blank({}, dtype)});
  return b.elementwise(tfName(op), dtype,
                       {op->getOperand(0), b.elementwise("Minimum", dtype, {count, most})});
}

/// XLA reads only the last six bits of an integer exponent.
Value raiseInSteps(Builder& b, Operation* op) {
  constexpr unsigned kBits = 5;
  Type dtype = elementType(op->getResult(0));
  Value base = op->getOperand(0), exponent = op->getOperand(1);
  std::optional<Integers> known = constantIntegers(exponent);
  if (!dtype.isInteger() || (known && llvm::all_of(*known, [](int64_t number) { return number < 64; })))
    return {};
  auto apply = [&](StringRef name, Value x, Value y) { return b.elementwise(name, dtype, {x, y}); };
  auto number = [&](int64_t value) { return b.convert(b.scalar(value), dtype); };
  Value power = number(1);
  for (unsigned bit = 0; bit < dtype.getIntOrFloatBitWidth(); bit += kBits) {
    Value digit = apply("BitwiseAnd", apply("RightShift", exponent, number(bit)), number((1 << kBits) - 1));
    power = apply("Mul", power, apply("Pow", base, digit));
    base = apply("Pow", base, number(1 << kBits));
  }
  return power;
}

/// XLA multiplies by the reciprocal of a divisor that it knows, which makes `49.0 // 49.0` zero.
Value hideDivisor(Builder& b, Operation* op) {
  Value dividend = op->getOperand(0);
  if (isa<FloatType>(elementType(dividend)))
    op->setOperand(1, b.choose(compare(b, "IsNan", dividend), dividend, op->getOperand(1)));
  return {};
}

/// XLA ranks 0 above -0, where TensorFlow keeps their order.
Value tieZeros(Builder& b, Operation* op) {
  Value input = op->getOperand(0), values = op->getResult(0);
  if (!isa<FloatType>(elementType(input)) || typeOf(values).getNumElements() == 0)
    return {};
  Value zero = b.blank({}, elementType(input));
  op->setOperand(0, b.choose(compare(b, "Equal", {input, zero}), zero, input));
  b.setInsertionPointAfter(op);
  int64_t last = typeOf(input).getRank() - 1;
  values.replaceAllUsesWith(b.value("GatherV2", values.getType(), {input, op->getResult(1), b.scalar(last)},
                                    b.getNamedAttr("batch_dims", b.getI64IntegerAttr(last))));
  return {};
}

/// A factorization that fails leaves no numbers.
Value spoilFactor(Builder& b, Operation* op) {
  Dims dims = dimsOf(op->getResult(0));
  int64_t rank = std::ssize(dims);
  if (rank < 2 || dims.back() < 2)
    return {};
  Value factor = b.clone(*op)->getResult(0);
  Bool isLower = widened(b.iota(dims.back()), 1) >= b.iota(dims.back());
  dims[rank - 2] = dims[rank - 1] = 1;
  Value failed = b.shaped("Any", dims, b.getI1Type(),
                          {compare(b, "NotEqual", {factor, factor}).value, b.vector({rank - 2, rank - 1})},
                          b.getNamedAttr("keep_dims", b.getBoolAttr(true)));
  return b.choose(Bool(&b, failed) && isLower, b.convert(nan(b, b.getF32Type()), elementType(factor)),
                  factor);
}

} // namespace

void amendOps(func::FuncOp function) {
  static const llvm::StringMap<Amendment> amendments = {
      {"Maximum", keepNan},      {"Minimum", keepNan},        {"Relu", keepNan},
      {"Relu6", keepNan},        {"Max", keepNanInReduction}, {"Min", keepNanInReduction},
      {"ArgMax", passOverNan},   {"ArgMin", passOverNan},     {"ClipByValue", clip},
      {"Mean", widenMean},       {"LeftShift", clampShift},   {"RightShift", clampShift},
      {"Cholesky", spoilFactor}, {"Pow", raiseInSteps},       {"FloorDiv", hideDivisor},
      {"TopKV2", tieZeros}};
  function.walk([](Operation* op) {
    Amendment amend = amendments.lookup(tfName(op));
    if (!amend)
      return;
    Builder b(op);
    if (Value result = amend(b, op)) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  });
}

} // namespace tensorspool::xla
