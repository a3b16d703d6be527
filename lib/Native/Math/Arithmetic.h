// A notation for formulas over LLVM values of one floating-point type.
#pragma once

#include <cmath>
#include <llvm/IR/IRBuilder.h>
#include <numbers>

namespace tensorspool::native::math {

/// A value, or a number that takes the type of the formula it is in.
struct Term {
  Term(llvm::Value* value) : value(value) {}
  Term(double number) : number(number) {}
  llvm::Value* value = nullptr;
  double number = 0;
};

/// The nearest whole number to something, as a float and in the low bits of an integer.
struct Rounded {
  llvm::Value* value;
  llvm::Value* bits;
};

class Arithmetic {
  using Value = llvm::Value;

public:
  Arithmetic(llvm::IRBuilderBase& builder, llvm::Type* type)
      : builder(builder), type(type), isFloat(type->getScalarType()->isFloatTy()),
        integerType(type->getWithNewType(builder.getIntNTy(isFloat ? 32 : 64))), guard_(builder) {
    builder.clearFastMathFlags(); // The formulas depend on the order of their roundings.
  }

  double pick(double forFloat, double forDouble) const { return isFloat ? forFloat : forDouble; }
  llvm::ArrayRef<double> pick(llvm::ArrayRef<double> forFloat, llvm::ArrayRef<double> forDouble) const {
    return isFloat ? forFloat : forDouble;
  }
  int mantissaBits() const { return isFloat ? 23 : 52; }
  int exponentBias() const { return isFloat ? 127 : 1023; }
  double smallestNormal() const { return std::ldexp(1, 1 - exponentBias()); }

  Value* get(Term x) const { return x.value ? x.value : llvm::ConstantFP::get(type, x.number); }
  Value* integer(uint64_t n) const { return llvm::ConstantInt::get(integerType, n); }
  Value* toBits(Term x) { return builder.CreateBitCast(get(x), integerType); }
  Value* fromBits(Value* bits) { return builder.CreateBitCast(bits, type); }

  Value* add(Term x, Term y) { return builder.CreateFAdd(get(x), get(y)); }
  Value* sub(Term x, Term y) { return builder.CreateFSub(get(x), get(y)); }
  Value* mul(Term x, Term y) { return builder.CreateFMul(get(x), get(y)); }
  Value* div(Term x, Term y) { return builder.CreateFDiv(get(x), get(y)); }
  Value* neg(Value* x) { return builder.CreateFNeg(x); }
  Value* abs(Value* x) { return builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }
  Value* sqrt(Value* x) { return builder.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x); }
  /// x y + z, rounded once or twice as the CPU likes.
  Value* mulAdd(Term x, Term y, Term z) {
    return builder.CreateIntrinsic(llvm::Intrinsic::fmuladd, {type}, {get(x), get(y), get(z)});
  }

  /// Comparisons are false for NaN.
  Value* less(Term x, Term y) { return builder.CreateFCmpOLT(get(x), get(y)); }
  Value* equal(Term x, Term y) { return builder.CreateFCmpOEQ(get(x), get(y)); }
  Value* select(Value* condition, Term x, Term y) { return builder.CreateSelect(condition, get(x), get(y)); }
  /// These keep NaN.
  Value* atLeast(Value* x, double low) { return select(less(x, low), low, x); }
  Value* atMost(Value* x, double high) { return select(less(high, x), high, x); }
  Value* clamp(Value* x, double low, double high) { return atMost(atLeast(x, low), high); }

  /// Rounds x times factor, by adding a number so large that no fraction survives. The bits hold the result
  /// plus `offset`.
  Rounded round(Value* x, double factor, int offset = 0) {
    double shifter = std::ldexp(1.5, mantissaBits()) + offset;
    Value* shifted = mulAdd(x, factor, shifter);
    return {sub(shifted, shifter), toBits(shifted)};
  }

  /// x - n (the sum of the parts).
  Value* subtractMultiple(Value* x, Value* n, llvm::ArrayRef<double> parts) {
    for (double part : parts)
      x = mulAdd(n, -part, x);
    return x;
  }

  /// The power of two whose biased exponent is in the low bits.
  Value* powerOfTwo(Value* exponent) { return fromBits(builder.CreateShl(exponent, mantissaBits())); }

  /// By Estrin's scheme, whose latency grows with the logarithm of the degree.
  Value* polynomial(Value* x, llvm::ArrayRef<double> coefficients) {
    llvm::SmallVector<Term, 16> terms(coefficients.begin(), coefficients.end());
    while (terms.size() > 1) {
      size_t kept = 0;
      for (size_t i = 0; i < terms.size(); i += 2)
        terms[kept++] = i + 1 < terms.size() ? Term(mulAdd(terms[i + 1], x, terms[i])) : terms[i];
      terms.truncate(kept);
      if (kept > 1)
        x = mul(x, x);
    }
    return get(terms[0]);
  }

  llvm::IRBuilderBase& builder;
  llvm::Type* const type;
  const bool isFloat;
  llvm::Type* const integerType;

private:
  llvm::IRBuilderBase::FastMathFlagGuard guard_;
};

} // namespace tensorspool::native::math
