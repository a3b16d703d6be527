#include "Logarithms.h"

#include "Coefficients.h"
#include "tensorspool/Native/VectorMath.h"

using llvm::Value;

namespace tensorspool::native::math {

Factored::Factored(Arithmetic& a, Value* x) {
  llvm::IRBuilderBase& builder = a.builder;
  Value* offset = builder.CreateSub(a.toBits(x), a.toBits(std::numbers::sqrt2 / 2));
  exponentField = builder.CreateAnd(offset, builder.CreateNot(a.integer((1ULL << a.mantissaBits()) - 1)));
  mantissa = a.fromBits(builder.CreateSub(a.toBits(x), exponentField));
  if (a.isFloat) {
    exponent = builder.CreateSIToFP(builder.CreateAShr(offset, a.mantissaBits()), a.type);
  } else { // Few CPUs convert vectors of 64-bit integers.
    Value* biased = builder.CreateLShr(builder.CreateAdd(offset, a.toBits(1.0)), a.mantissaBits());
    exponent = a.sub(a.fromBits(builder.CreateOr(biased, a.toBits(0x1p52))), 0x1p52 + a.exponentBias());
  }
  // Special values enter here, beside the polynomial rather than after it.
  Value* notPositive = a.select(a.less(-a.smallestNormal(), x), -INFINITY, NAN);
  exponent = a.select(a.less(x, a.smallestNormal()), notPositive, a.select(a.less(x, INFINITY), exponent, x));
}

namespace {

/// exponent ln(2) + log(1 + f)
Value* combine(Arithmetic& a, Value* exponent, Value* f) {
  llvm::ArrayRef<double> ln2 = a.pick(kLn2Float, kLn2Double);
  Value* head = a.mulAdd(exponent, ln2[1], f);
  if (a.isFloat)
    return a.mulAdd(exponent, ln2[0], a.mulAdd(a.mul(f, f), a.polynomial(f, kLogFloat), head));
  // w = f - f w / 2, which leaves the division's rounding in the small term.
  Value* w = a.div(f, a.mulAdd(f, 0.5, 1.0));
  Value* square = a.mul(w, w);
  Value* tail = a.mulAdd(square, a.polynomial(square, kLogByAtanhDouble), a.mul(f, -0.5));
  return a.mulAdd(exponent, ln2[0], a.mulAdd(w, tail, head));
}

} // namespace

Value* log(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Factored factored(a, x);
  return combine(a, factored.exponent, a.sub(factored.mantissa, 1.0));
}

Value* log1p(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Factored sum(a, a.add(x, 1.0));
  // (1 + x) / 2^e - 1, without the rounding of 1 + x. The factor 4 keeps 1 / 2^e normal.
  auto scaled = [&](Term term) { return a.fromBits(builder.CreateSub(a.toBits(term), sum.exponentField)); };
  Value* f = a.add(scaled(x), a.mulAdd(scaled(4.0), 0.25, -1.0));
  f = a.select(a.less(a.abs(sum.exponent), INFINITY), f, 0.0);
  return a.select(a.equal(x, 0.0), x, combine(a, sum.exponent, f));
}

} // namespace tensorspool::native::math
