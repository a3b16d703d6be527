// The functions behind common distributions: the logarithm of Gamma, its slope, and normal quantiles.
#include "Arithmetic.h"
#include "Blocks.h"
#include "Coefficients.h"
#include "tensorspool/Native/VectorMath.h"

using llvm::Value;

namespace tensorspool::native::math {
namespace {

using std::numbers::pi;

/// From here on, the asymptotic series hold.
constexpr double kAsymptotic = 6.5;
/// How much more often than their rare branch these functions take the usual one.
constexpr unsigned kRarity = 20;

Value* nearestWhole(Arithmetic& a, Value* x) {
  return a.builder.CreateUnaryIntrinsic(llvm::Intrinsic::rint, x);
}

/// Below kAsymptotic, Gamma(x + 1) = x Gamma(x) moves the argument to within 1/2 of 2.
Value* lgammaOfPositive(Arithmetic& a, Value* x) {
  Value *whole = nearestWhole(a, x), *offset = a.sub(x, whole);
  Value *isLow = a.less(whole, 2.0), *isSmall = a.less(x, kAsymptotic);
  Value* factors = a.select(isLow, a.select(a.less(whole, 1.0), a.mulAdd(x, x, x), x), 1.0);
  for (int step = 1; step + 2 < kAsymptotic; ++step)
    factors = a.mul(factors, a.select(a.less(step + 1.0, whole), a.sub(x, step), 1.0));
  Value* logarithm = log(a.builder, a.select(isSmall, factors, x));
  Value* nearTwo = a.polynomial(offset, a.pick(kLgammaFloat, kLgammaDouble));
  Value* small = a.mulAdd(offset, nearTwo, a.select(isLow, a.sub(0.0, logarithm), logarithm));
  Value* inverse = a.div(1.0, x);
  Value* series = a.polynomial(a.mul(inverse, inverse), a.pick(kStirlingFloat, kStirlingDouble));
  Value* rest = a.mulAdd(inverse, series, (std::log(2 * pi) - 1) / 2);
  Value* shifted = a.sub(x, 0.5);
  return a.select(isSmall, small, a.mulAdd(shifted, a.sub(logarithm, 1.0), rest));
}

Value* digammaOfPositive(Arithmetic& a, Value* x) {
  // 1/x + 1/(x + 1) + ..., as one fraction.
  Value *over = a.get(1.0), *under = x;
  int steps = 1;
  for (; steps < kAsymptotic; ++steps) {
    Value* next = a.add(x, steps);
    over = a.mulAdd(over, next, under);
    under = a.mul(under, next);
  }
  Value *isSmall = a.less(x, kAsymptotic), *large = a.select(isSmall, a.add(x, steps), x);
  Value *inverse = a.div(1.0, large), *skipped = a.select(isSmall, a.div(over, under), 0.0);
  Value* series = a.polynomial(a.mul(inverse, inverse), a.pick(kDigammaFloat, kDigammaDouble));
  Value* rest = a.mulAdd(inverse, a.mulAdd(inverse, series, 0.5), skipped);
  return a.sub(log(a.builder, large), rest);
}

/// erfinv(x), given 1 - x^2, which the caller can work out without cancellation.
Value* inverseError(Arithmetic& a, Value* x, Value* gap) {
  Value *w = a.neg(log(a.builder, gap)), *isFar = a.less(6.25, w);
  Value* central = a.polynomial(a.sub(w, 3.125), a.pick(kErfinvFloat, kErfinvDouble));
  auto withTail = [&] {
    Value* logarithm = log(a.builder, w);
    Value* tail = a.polynomial(a.sub(logarithm, 2.5), a.pick(kErfinvTailFloat, kErfinvTailDouble));
    Value* end = a.polynomial(a.sub(logarithm, 4.875), a.pick(kErfinvEndFloat, kErfinvEndDouble));
    tail = a.select(a.less(w, 25.0), tail, end);
    return a.select(isFar, a.select(a.less(w, INFINITY), a.mul(tail, a.sqrt(w)), w), central);
  };
  return a.mul(x, ifAnyLane(a.builder, isFar, kRarity, withTail, [&] { return central; }));
}

} // namespace

Value* lgamma(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value *size = a.abs(x), *direct = lgammaOfPositive(a, size), *reflects = a.less(x, -0x1p-60);
  auto reflected = [&] {
    Value* sine = sin(builder, a.mul(a.abs(a.sub(x, nearestWhole(a, x))), pi));
    Value* result = a.sub(a.neg(log(builder, a.mul(a.mul(size, 1 / pi), sine))), direct);
    return a.select(reflects, a.select(a.equal(x, nearestWhole(a, x)), INFINITY, result), direct);
  };
  return ifAnyLane(builder, reflects, kRarity, reflected, [&] { return direct; });
}

Value* digamma(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value* reflects = builder.CreateFCmpOLE(x, a.get(0.0));
  Value* direct = digammaOfPositive(a, a.select(reflects, a.sub(1.0, x), x));
  auto reflected = [&] {
    Value* offset = a.sub(x, nearestWhole(a, x));
    Value* result = a.sub(direct, a.div(pi, tan(builder, a.mul(offset, pi))));
    return a.select(reflects, a.select(a.equal(offset, 0.0), NAN, result), direct);
  };
  return ifAnyLane(builder, reflects, kRarity, reflected, [&] { return direct; });
}

Value* erfinv(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value* below = a.sub(1.0, x);
  return inverseError(a, x, a.mul(below, a.add(1.0, x)));
}

Value* ndtri(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value *centred = a.mulAdd(x, 2.0, -1.0), *above = a.sub(1.0, x);
  return a.mul(inverseError(a, centred, a.mul(a.mul(x, 4.0), above)), std::numbers::sqrt2);
}

} // namespace tensorspool::native::math
