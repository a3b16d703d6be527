#include "Arithmetic.h"
#include "Blocks.h"
#include "Coefficients.h"
#include "tensorspool/Native/VectorMath.h"

using llvm::Value;

namespace tensorspool::native::math {
namespace {

Value* sinOfReduced(Arithmetic& a, Value* r, Value* square) {
  Value* cube = a.mulAdd(r, square, 0.0); // Never negative zero, so that the sum keeps the sign of a zero r.
  return a.mulAdd(cube, a.polynomial(square, a.pick(kSinFloat, kSinDouble)), r);
}

Value* cosOfReduced(Arithmetic& a, Value* square) {
  return a.mulAdd(square, a.polynomial(square, a.pick(kCosFloat, kCosDouble)), 1.0);
}

/// sin(x + quarterTurns pi / 2)
Value* sinByQuadrant(Arithmetic& a, Value* x, int quarterTurns) {
  llvm::IRBuilderBase& builder = a.builder;
  Rounded n = a.round(x, 2 * std::numbers::inv_pi, quarterTurns);
  Value* r = a.subtractMultiple(x, n.value, a.pick(kHalfPiFloat, kHalfPiDouble));
  Value* square = a.mul(r, r);
  Value* isOdd = builder.CreateTrunc(n.bits, a.type->getWithNewType(builder.getInt1Ty()));
  Value* cosine = cosOfReduced(a, square);
  Value* y = a.select(isOdd, cosine, sinOfReduced(a, r, square));
  Value* sign = builder.CreateShl(builder.CreateAnd(n.bits, 2), a.type->getScalarSizeInBits() - 2);
  return a.fromBits(builder.CreateXor(a.toBits(y), sign));
}

Value* sinOrCos(llvm::IRBuilderBase& builder, Value* x, bool isCos) {
  Arithmetic a(builder, x->getType());
  Value* size = a.abs(x);
  auto small = [&] { return isCos ? cosOfReduced(a, a.mul(x, x)) : sinOfReduced(a, x, a.mul(x, x)); };
  auto medium = [&] { return sinByQuadrant(a, x, isCos); };
  auto huge = [&] { return callPerLane(builder, isCos ? llvm::Intrinsic::cos : llvm::Intrinsic::sin, x); };
  // Beyond this limit, multiples of the parts of pi / 2 are no longer exact.
  auto large = [&] { return ifAnyLane(builder, a.less(a.pick(6400, 2.6e7), size), 10000, huge, medium); };
  // Skipping the reduction more than halves the latency, which bounds a simulation's speed.
  return ifAnyLane(builder, a.less(0.785, size), 1, large, small);
}

} // namespace

Value* sin(llvm::IRBuilderBase& builder, Value* x) { return sinOrCos(builder, x, false); }
Value* cos(llvm::IRBuilderBase& builder, Value* x) { return sinOrCos(builder, x, true); }

} // namespace tensorspool::native::math
