#include "Arithmetic.h"
#include "Blocks.h"
#include "Coefficients.h"
#include "Remainders.h"
#include "tensorspool/Native/VectorMath.h"

#include <llvm/IR/Module.h>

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

/// sin(r + quadrant pi / 2)
Value* sinInQuadrant(Arithmetic& a, Value* r, Value* quadrant) {
  llvm::IRBuilderBase& builder = a.builder;
  Value* square = a.mul(r, r);
  Value* isOdd = builder.CreateTrunc(quadrant, a.type->getWithNewType(builder.getInt1Ty()));
  Value* cosine = cosOfReduced(a, square);
  Value* y = a.select(isOdd, cosine, sinOfReduced(a, r, square));
  Value* sign = builder.CreateShl(builder.CreateAnd(quadrant, 2), a.type->getScalarSizeInBits() - 2);
  return a.fromBits(builder.CreateXor(a.toBits(y), sign));
}

/// sin(x + quarterTurns pi / 2)
Value* sinByQuadrant(Arithmetic& a, Value* x, int quarterTurns) {
  Rounded n = a.round(x, 2 * std::numbers::inv_pi, quarterTurns);
  return sinInQuadrant(a, a.subtractMultiple(x, n.value, a.pick(kHalfPiFloat, kHalfPiDouble)), n.bits);
}

Value* sinOfAnySize(llvm::IRBuilderBase& builder, Value* given, int quarterTurns) {
  Arithmetic a(builder, builder.getDoubleTy());
  Value *x = builder.CreateFPExt(given, a.type), *isSmall = a.less(a.abs(x), 0.785);
  QuarterTurns turns(a, x);
  Value* quadrant = builder.CreateSelect(isSmall, a.integer(0), turns.whole);
  Value* y = sinInQuadrant(a, a.select(isSmall, x, turns.rest),
                           builder.CreateAdd(quadrant, a.integer(quarterTurns)));
  return builder.CreateFPTrunc(a.select(a.less(a.abs(x), INFINITY), y, NAN), given->getType());
}

Value* sinOrCos(llvm::IRBuilderBase& builder, Value* x, bool isCos) {
  Arithmetic a(builder, x->getType());
  Value* size = a.abs(x);
  auto small = [&] { return isCos ? cosOfReduced(a, a.mul(x, x)) : sinOfReduced(a, x, a.mul(x, x)); };
  auto medium = [&] { return sinByQuadrant(a, x, isCos); };
  auto huge = [&] { return callPerLane(builder, isCos ? llvm::Intrinsic::cos : llvm::Intrinsic::sin, x); };
  // Beyond this limit, multiples of the parts of pi / 2 are no longer exact.
  auto large = [&] { return ifAnyLane(builder, a.less(a.pick(6400, 2.6e7), size), 10000, huge, medium); };
  // The threads of a GPU would each wait for the other path as well.
  if (builder.GetInsertBlock()->getModule()->getTargetTriple().isNVPTX())
    return large();
  // Skipping the reduction more than halves the latency, which bounds a simulation's speed.
  Value* isLarge = a.less(0.785, size);
  if (auto* comparison = llvm::dyn_cast<llvm::Instruction>(isLarge))
    comparison->setMetadata(kMayHold, llvm::MDNode::get(builder.getContext(), {}));
  return ifAnyLane(builder, isLarge, 1, large, small);
}

/// sqrt(1 - x^2)
Value* otherLeg(Arithmetic& a, Value* x) {
  Value* below = a.sub(1.0, x);
  return a.sqrt(a.mul(below, a.add(1.0, x)));
}

} // namespace

Value* sin(llvm::IRBuilderBase& builder, Value* x) { return sinOrCos(builder, x, false); }
Value* cos(llvm::IRBuilderBase& builder, Value* x) { return sinOrCos(builder, x, true); }

Value* ownSin(llvm::IRBuilderBase& builder, Value* x) { return sinOfAnySize(builder, x, 0); }
Value* ownCos(llvm::IRBuilderBase& builder, Value* x) { return sinOfAnySize(builder, x, 1); }

Value* tan(llvm::IRBuilderBase& builder, Value* x) {
  Value* sine = sin(builder, x);
  return builder.CreateFDiv(sine, cos(builder, x));
}

Value* atan2(llvm::IRBuilderBase& builder, Value* y, Value* x) {
  using std::numbers::pi;
  Arithmetic a(builder, x->getType());
  Value *rise = a.abs(y), *run = a.abs(x), *isSteep = a.less(run, rise);
  Value *smaller = a.select(isSteep, run, rise), *ratio = a.div(smaller, a.select(isSteep, rise, run));
  Value* square = a.mul(ratio, ratio);
  Value* tail = a.polynomial(a.sub(square, 0.5), a.pick(kAtanFloat, kAtanDouble));
  Value* angle = a.mulAdd(a.mul(ratio, square), tail, ratio);
  // Two zeros or two infinities have no ratio.
  angle = a.select(a.equal(rise, run), a.select(a.equal(run, 0.0), 0.0, pi / 4), angle);
  angle = a.select(isSteep, a.sub(pi / 2, angle), angle);
  angle = a.select(builder.CreateIsNeg(a.toBits(x)), a.sub(pi, angle), angle);
  return builder.CreateCopySign(angle, y);
}

Value* atan(llvm::IRBuilderBase& builder, Value* x) {
  return atan2(builder, x, llvm::ConstantFP::get(x->getType(), 1));
}

Value* asin(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  return atan2(builder, x, otherLeg(a, x));
}

Value* acos(llvm::IRBuilderBase& builder, Value* x) {
  Arithmetic a(builder, x->getType());
  return atan2(builder, otherLeg(a, x), x);
}

} // namespace tensorspool::native::math
