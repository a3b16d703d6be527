// Elementary functions as inline, target-neutral LLVM IR. docs/accuracy.md states their errors.
//
// Arguments are float or double scalars, or fixed vectors of any length of them. NaN, infinities and signed
// zeros are as in C. As in TensorFlow's CPU kernels, a subnormal argument or result may count as zero.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace tensorspool::native::math {

/// Metadata on the condition of a branch that only saves time: taking it as true gives the same bits.
inline constexpr llvm::StringLiteral kMayHold = "tensorspool.may_hold";

/// These emit straight-line code at the builder's position.
llvm::Value* exp(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* expm1(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* log(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* log1p(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* tanh(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* sigmoid(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* softplus(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* erf(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* erfc(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* sinh(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* cosh(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* asinh(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* acosh(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* atanh(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* asin(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* acos(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* atan(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* atan2(llvm::IRBuilderBase& builder, llvm::Value* y, llvm::Value* x);

/// These may add blocks and call libm. The builder must be at the end of a block that has no terminator yet,
/// and is left at the end of another such block.
llvm::Value* sin(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* cos(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* tan(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* lgamma(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* digamma(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* erfinv(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* ndtri(llvm::IRBuilderBase& builder, llvm::Value* x);
/// `x` and `y` have one type. A `y` that is a small whole llvm::Constant becomes multiplications.
llvm::Value* pow(llvm::IRBuilderBase& builder, llvm::Value* x, llvm::Value* y);
/// Applies an intrinsic that becomes a call of libm, in a loop over the lanes to keep the code small.
llvm::Value* callPerLane(llvm::IRBuilderBase& builder, llvm::Intrinsic::ID function,
                         llvm::ArrayRef<llvm::Value*> arguments);

/// For a target without libm, these stand in for its calls. They take scalars of any size, and add blocks.
llvm::Value* ownSin(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* ownCos(llvm::IRBuilderBase& builder, llvm::Value* x);
llvm::Value* ownPow(llvm::IRBuilderBase& builder, llvm::Value* x, llvm::Value* y);
/// C's fmod.
llvm::Value* ownRemainder(llvm::IRBuilderBase& builder, llvm::Value* x, llvm::Value* y);

} // namespace tensorspool::native::math
