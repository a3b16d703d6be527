// Hyperbolic functions and their inverses, through expm1 and log1p, which keep small arguments accurate.
#include "Arithmetic.h"
#include "tensorspool/Native/VectorMath.h"

using llvm::Value;

namespace tensorspool::native::math {
namespace {

/// `formula(exp(|x|) - 1, exp(|x|)) / 2`, which tends to exp(|x|) / 2.
Value* halfOf(Arithmetic& a, Value* x, llvm::function_ref<Value*(Value*, Value*)> formula) {
  // Near the end of the range the exponential overflows before its half does.
  Value *size = a.abs(x), *isHuge = a.less(a.pick(88, 709), size);
  Value *grown = expm1(a.builder, a.select(isHuge, a.mul(size, 0.5), size)), *power = a.add(grown, 1.0);
  Value* usual = a.mul(formula(grown, power), 0.5);
  return a.select(isHuge, a.mul(a.mul(power, 0.5), power), usual);
}

/// log(1 + excess), which tends to log(2 x).
Value* logOfRoughlyTwice(Arithmetic& a, Value* x, Value* excess) {
  Value* isHuge = a.less(0x1p60, x);
  Value* logarithm = log1p(a.builder, a.select(isHuge, x, excess));
  return a.add(logarithm, a.select(isHuge, std::numbers::ln2, 0.0));
}

} // namespace

Value* sinh(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  return builder.CreateCopySign(
      halfOf(a, x, [&](Value* grown, Value* power) { return a.add(grown, a.div(grown, power)); }), x);
}

Value* cosh(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  return halfOf(a, x, [&](Value* grown, Value* power) { return a.mulAdd(grown, a.div(grown, power), 2.0); });
}

Value* asinh(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value *size = a.abs(x), *square = a.mul(x, x);
  Value* excess = a.add(size, a.div(square, a.add(a.sqrt(a.add(square, 1.0)), 1.0)));
  return builder.CreateCopySign(logOfRoughlyTwice(a, size, excess), x);
}

Value* acosh(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value* above = a.select(a.less(x, 1.0), NAN, a.sub(x, 1.0));
  return logOfRoughlyTwice(a, x, a.add(above, a.sqrt(a.mul(above, a.add(x, 1.0)))));
}

Value* atanh(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  Value *size = a.abs(x), *gap = a.select(a.less(1.0, size), NAN, a.sub(1.0, size));
  return builder.CreateCopySign(a.mul(log1p(builder, a.div(a.add(size, size), gap)), 0.5), x);
}

} // namespace tensorspool::native::math
