#include "Coefficients.h"
#include "Logarithms.h"
#include "tensorspool/Native/VectorMath.h"

#include <llvm/IR/PatternMatch.h>

using llvm::Value;

namespace tensorspool::native::math {
namespace {

/// Null unless y is a constant for which a few multiplications are accurate.
Value* smallWholePower(Arithmetic& a, Value* x, Value* y) {
  const llvm::APFloat* constant = nullptr;
  if (!llvm::PatternMatch::match(y, llvm::PatternMatch::m_APFloat(constant)))
    return nullptr;
  double power = constant->convertToDouble();
  if (power != std::trunc(power) || power < -2 || power > 4)
    return nullptr;
  Value* base = power < 0 ? a.div(1.0, x) : x;
  int count = std::abs(static_cast<int>(power));
  if (count < 2)
    return count == 0 ? a.get(1.0) : base;
  Value* square = a.mul(base, base);
  return count == 2 ? square : a.mul(square, count == 3 ? base : square);
}

/// |x|^y for floats, through doubles, since the exponential magnifies the logarithm's rounding.
Value* powerOfMagnitude(Arithmetic& narrow, Value* x, Value* y) {
  llvm::IRBuilderBase& builder = narrow.builder;
  Arithmetic a(builder, narrow.type->getWithNewType(builder.getDoubleTy()));
  Factored factored(narrow, narrow.abs(x));
  Value* f = builder.CreateFPExt(narrow.sub(factored.mantissa, 1.0), a.type);
  Value* w = a.div(f, a.mulAdd(f, 0.5, 1.0));
  Value* square = a.mul(w, w);
  Value* logMantissa = a.mulAdd(a.mul(w, square), a.polynomial(square, kLogByAtanhFloat), w);
  Value* logarithm = a.mulAdd(builder.CreateFPExt(factored.exponent, a.type), std::numbers::ln2, logMantissa);
  Value* product = a.clamp(a.mul(builder.CreateFPExt(y, a.type), logarithm), -200, 200);
  Rounded n = a.round(product, std::numbers::log2e, a.exponentBias());
  Value* r = a.subtractMultiple(product, n.value, {std::numbers::ln2});
  Value* reduced = a.mulAdd(a.mul(r, r), a.polynomial(r, kExpFloat), a.add(r, 1.0));
  return builder.CreateFPTrunc(a.mul(reduced, a.powerOfTwo(n.bits)), narrow.type);
}

Value* floatPower(Arithmetic& a, Value* x, Value* y) {
  llvm::IRBuilderBase& builder = a.builder;
  // Every float from 2^24 up is even, so this one stands for them all.
  Value* size = a.atMost(a.abs(y), 0x1p30);
  Value* whole = builder.CreateFPToSI(a.select(a.equal(y, y), size, 0.0), a.integerType);
  Value* isWhole = a.equal(builder.CreateSIToFP(whole, a.type), size);
  Value* oddBit = builder.CreateSelect(isWhole, builder.CreateShl(whole, 31), a.integer(0));

  Value* result = powerOfMagnitude(a, x, y);
  result = a.select(builder.CreateAnd(a.equal(a.abs(x), 1.0), isWhole), 1.0, result);
  result = a.fromBits(builder.CreateOr(a.toBits(result), builder.CreateAnd(a.toBits(x), oddBit)));
  Value* isNegative = builder.CreateAnd(a.less(x, 0.0), a.less(-INFINITY, x));
  result = a.select(builder.CreateAnd(isNegative, builder.CreateNot(isWhole)), NAN, result);
  return a.select(builder.CreateOr(a.equal(x, 1.0), a.equal(y, 0.0)), 1.0, result);
}

} // namespace

Value* pow(llvm::IRBuilderBase& builder, Value* x, Value* y) {
  Arithmetic a(builder, x->getType());
  if (Value* product = smallWholePower(a, x, y))
    return product;
  if (a.isFloat && a.type->isVectorTy())
    return floatPower(a, x, y);
  return callPerLane(builder, llvm::Intrinsic::pow, {x, y});
}

} // namespace tensorspool::native::math
