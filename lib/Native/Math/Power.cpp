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

/// x^y from |x|^y. `oddBit` is the sign bit if y is odd.
Value* withSign(Arithmetic& a, Value* result, Value* x, Value* y, Value* isWhole, Value* oddBit) {
  llvm::IRBuilderBase& builder = a.builder;
  result = a.select(builder.CreateAnd(a.equal(a.abs(x), 1.0), isWhole), 1.0, result);
  result = a.fromBits(builder.CreateOr(a.toBits(result), builder.CreateAnd(a.toBits(x), oddBit)));
  Value* isNegative = builder.CreateAnd(a.less(x, 0.0), a.less(-INFINITY, x));
  result = a.select(builder.CreateAnd(isNegative, builder.CreateNot(isWhole)), NAN, result);
  return a.select(builder.CreateOr(a.equal(x, 1.0), a.equal(y, 0.0)), 1.0, result);
}

Value* floatPower(Arithmetic& a, Value* x, Value* y) {
  llvm::IRBuilderBase& builder = a.builder;
  // Every float from 2^24 up is even, so this one stands for them all.
  Value* size = a.atMost(a.abs(y), 0x1p30);
  Value* whole = builder.CreateFPToSI(a.select(a.equal(y, y), size, 0.0), a.integerType);
  Value* isWhole = a.equal(builder.CreateSIToFP(whole, a.type), size);
  Value* oddBit = builder.CreateSelect(isWhole, builder.CreateShl(whole, 31), a.integer(0));
  return withSign(a, powerOfMagnitude(a, x, y), x, y, isWhole, oddBit);
}

/// A number of twice the precision.
struct Pair {
  Value *high, *low;
};

Value* fused(Arithmetic& a, Term x, Term y, Term z) {
  return a.builder.CreateIntrinsic(llvm::Intrinsic::fma, {a.type}, {a.get(x), a.get(y), a.get(z)});
}

Pair times(Arithmetic& a, Pair x, Pair y) {
  Value* high = a.mul(x.high, y.high);
  return {high, fused(a, x.low, y.high, fused(a, x.high, y.low, fused(a, x.high, y.high, a.neg(high))))};
}

/// For an x that is zero, or no smaller than y.
Pair plus(Arithmetic& a, Pair x, Pair y) {
  Value* high = a.add(x.high, y.high);
  return {high, a.add(a.add(a.sub(x.high, high), y.high), a.add(x.low, y.low))};
}

/// log(m) = 2 s + 2 s^3 / 3 + ..., where s = (m - 1) / (m + 1).
Pair preciseLog(Arithmetic& a, const Factored& x) {
  Value *f = a.sub(x.mantissa, 1.0), *zero = a.get(0.0);
  Pair sum = plus(a, {a.get(2.0), zero}, {f, zero});
  Value *quotient = a.div(f, sum.high), *minus = a.neg(quotient);
  Pair s{quotient, a.div(fused(a, minus, sum.low, fused(a, minus, sum.high, f)), sum.high)};
  Pair square = times(a, s, s);
  llvm::SmallVector<double> series;
  for (int odd = 5; odd <= 27; odd += 2)
    series.push_back(2.0 / odd);
  Value* tail = a.mul(square.high, a.polynomial(square.high, series));
  Pair factor = plus(a, {a.get(2.0 / 3), a.get(std::fma(-3.0, 2.0 / 3, 2.0) / 3)}, {tail, zero});
  Pair ofMantissa = times(a, s, plus(a, {a.get(2.0), zero}, times(a, square, factor)));
  constexpr double kRestOfLn2 = 0x1.abc9e3b39803fp-56;
  return plus(a, times(a, {x.exponent, zero}, {a.get(std::numbers::ln2), a.get(kRestOfLn2)}), ofMantissa);
}

Value* doublePower(Arithmetic& a, Value* x, Value* y) {
  llvm::IRBuilderBase& builder = a.builder;
  Factored factored(a, a.abs(x));
  Pair product = times(a, preciseLog(a, factored), {y, a.get(0.0)});
  Value* isOrdinary = a.less(a.abs(product.high), 1000);
  product = plus(a, {product.high, a.get(0.0)}, {a.select(isOrdinary, product.low, 0.0), a.get(0.0)});
  // A logarithm that is not finite is in the exponent alone.
  Value* result = exp(builder, a.select(a.less(a.abs(factored.exponent), INFINITY), product.high,
                                        a.mul(factored.exponent, y)));
  result = a.select(builder.CreateAnd(isOrdinary, a.less(result, INFINITY)),
                    fused(a, result, product.low, result), result);

  auto isWhole = [&](Value* n) { return a.equal(builder.CreateUnaryIntrinsic(llvm::Intrinsic::rint, n), n); };
  Value* isOdd = builder.CreateAnd(isWhole(y), builder.CreateNot(isWhole(a.mul(y, 0.5))));
  return withSign(a, result, x, y, isWhole(y), builder.CreateSelect(isOdd, a.toBits(-0.0), a.integer(0)));
}

} // namespace

Value* ownPow(llvm::IRBuilderBase& builder, Value* x, Value* y) {
  Arithmetic a(builder, x->getType());
  return a.isFloat ? floatPower(a, x, y) : doublePower(a, x, y);
}

Value* pow(llvm::IRBuilderBase& builder, Value* x, Value* y) {
  Arithmetic a(builder, x->getType());
  if (Value* product = smallWholePower(a, x, y))
    return product;
  if (a.isFloat && a.type->isVectorTy())
    return floatPower(a, x, y);
  return callPerLane(builder, llvm::Intrinsic::pow, {x, y});
}

} // namespace tensorspool::native::math
