// The functions built on exp(x) = 2^n exp(r), where x = n ln(2) + r.
#include "Arithmetic.h"
#include "Coefficients.h"
#include "tensorspool/Native/VectorMath.h"

using llvm::Value;

namespace tensorspool::native::math {
namespace {

using std::numbers::ln2, std::numbers::log2e;

struct Reduced {
  Value* exponent; ///< n plus the offset asked for, in the low bits.
  Value* r;
};

Reduced reduce(Arithmetic& a, Value* x, int offset) {
  Rounded n = a.round(x, log2e, offset);
  return {n.bits, a.subtractMultiple(x, n.value, a.pick(kLn2Float, kLn2Double))};
}

Value* expOfReduced(Arithmetic& a, Value* r) {
  return a.mulAdd(a.mul(r, r), a.polynomial(r, a.pick(kExpFloat, kExpDouble)), a.add(r, 1.0));
}

/// exp(r) = (even + r odd) / (even - r odd). A function that divides anyway gets this division for nothing,
/// and the two polynomials are much shorter than exp's own.
struct Ratio {
  Ratio(Arithmetic& a, Value* r) {
    llvm::ArrayRef<double> both = a.pick(kTanhRatioFloat, kTanhRatioDouble);
    size_t half = both.size() / 2;
    Value* square = a.mul(r, r);
    even = a.mulAdd(square, a.polynomial(square, both.take_front(half)), 1.0);
    odd = a.mulAdd(square, a.polynomial(square, both.drop_front(half)), 0.5);
  }
  Value *even, *odd;
};

} // namespace

Value* exp(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  auto [n, r] = reduce(a, x, 0);
  // Adding to the exponent field reaches the largest results, for which 2^n alone would overflow.
  Value* y = a.fromBits(builder.CreateAdd(a.toBits(expOfReduced(a, r)), a.toBits(a.powerOfTwo(n))));
  double overflows = a.pick(88.72283935546875, 709.7827128933841);
  double underflows = a.pick(-87.33654022216797, -708.3964185322641);
  y = a.select(a.less(x, overflows), y, a.add(x, INFINITY));
  return a.select(a.less(x, underflows), 0.0, y);
}

Value* expm1(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  auto [n, r] = reduce(a, a.clamp(x, -40, a.pick(89, 710)), a.exponentBias() - 1);
  Value* reduced = a.mulAdd(a.mul(r, r), a.polynomial(r, a.pick(kExpm1Float, kExpm1Double)), r);
  Value* halfScale = a.powerOfTwo(n);
  Value* half = a.mulAdd(halfScale, reduced, a.sub(halfScale, 0.5));
  return a.select(a.less(a.abs(x), 0x1p-60), x, a.add(half, half));
}

Value* tanh(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  double saturated = a.pick(20, 40);
  Value* twice = a.clamp(a.add(x, x), -saturated, saturated);
  Rounded n = a.round(twice, log2e, a.exponentBias());
  // One part of ln(2) will do, since tanh never magnifies an error in its argument.
  Value* r = a.subtractMultiple(twice, n.value, {ln2});
  Ratio ratio(a, r);
  Value* odd = a.mul(r, ratio.odd);
  Value* scale = a.powerOfTwo(n.bits);
  Value* above = a.add(scale, 1.0);
  Value* below = a.neg(a.sub(1.0, scale)); // Negative zero at n = 0, which keeps the sign of a zero x.
  return a.div(a.mulAdd(below, ratio.even, a.mul(above, odd)),
               a.mulAdd(above, ratio.even, a.mul(below, odd)));
}

Value* sigmoid(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  // At the lower limit 2^-n is infinite, and the result zero.
  Value* clamped = a.clamp(x, a.pick(-88.7, -709.7), 40);
  Rounded minusN = a.round(clamped, -log2e, a.exponentBias());
  Value* r = clamped;
  for (double part : a.pick(kLn2Float, kLn2Double))
    r = a.mulAdd(minusN.value, part, r);
  Ratio ratio(a, r);
  Value* over = a.mulAdd(r, ratio.odd, ratio.even);
  Value* under = a.mulAdd(a.neg(r), ratio.odd, ratio.even);
  return a.div(over, a.mulAdd(a.powerOfTwo(minusN.bits), under, over));
}

Value* softplus(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  // max(x, 0) + log(1 + f), where f = exp(-|x|). At the limit 2^n is zero.
  auto [n, r] = reduce(a, a.atLeast(a.neg(a.abs(x)), a.pick(-88, -709)), a.exponentBias());
  Ratio ratio(a, r);
  Value* over = a.mul(a.powerOfTwo(n), a.mulAdd(r, ratio.odd, ratio.even));
  Value* w = a.div(over, a.mulAdd(over, 0.5, a.mulAdd(a.neg(r), ratio.odd, ratio.even)));
  Value* square = a.mul(w, w);
  Value* tail = a.polynomial(square, a.pick(kSoftplusFloat, kSoftplusDouble));
  return a.add(a.atLeast(x, 0), a.mulAdd(a.mul(w, square), tail, w));
}

Value* erf(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value* size = a.atMost(a.abs(x), a.pick(4, 6));
  Value* near = a.mulAdd(size, a.polynomial(a.mul(size, size), a.pick(kErfFloat, kErfDouble)), size);
  Value* logarithm = a.polynomial(a.sub(size, 1.0), a.pick(kErfTailFloat, kErfTailDouble));
  Rounded n = a.round(logarithm, log2e, a.exponentBias());
  Value* r = a.subtractMultiple(logarithm, n.value, {ln2});
  Value* far = a.mulAdd(a.neg(a.powerOfTwo(n.bits)), expOfReduced(a, r), 1.0);
  return builder.CreateCopySign(a.select(a.less(size, 1.0), near, far), x);
}

Value* erfc(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  double vanishes = a.pick(9.3, 26.6);
  Value* size = a.atMost(a.abs(x), vanishes);
  // The square of the upper half of the digits is exact. The exponential would magnify any rounding.
  Value* high = a.fromBits(
      builder.CreateShl(builder.CreateLShr(a.toBits(size), a.isFloat ? 12 : 27), a.isFloat ? 12 : 27));
  Value* square = a.mul(size, size);
  Rounded n = a.round(square, -log2e, a.exponentBias());
  Value* r = a.subtractMultiple(a.neg(a.mul(high, high)), n.value, a.pick(kLn2Float, kLn2Double));
  r = a.mulAdd(a.sub(high, size), a.add(high, size), r);
  Value* inverse = a.div(1.0, a.add(size, 3.0));
  Value* scaled = a.polynomial(a.mul(a.sub(size, 3.0), inverse), a.pick(kErfcFloat, kErfcDouble));
  Value* far = a.mul(a.mul(a.mul(scaled, inverse), expOfReduced(a, r)), a.powerOfTwo(n.bits));
  far = a.select(a.less(x, 0.0), a.sub(2.0, far), a.select(a.less(vanishes, x), 0.0, far));
  Value* near = a.sub(1.0, a.mulAdd(x, a.polynomial(square, a.pick(kErfFloat, kErfDouble)), x));
  return a.select(a.less(size, 0.75), near, far);
}

} // namespace tensorspool::native::math
