#include "Arithmetic.h"

#include "Complex.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/PatternMatch.h>

namespace tensorspool::native {

namespace {

Ir contractible(Ir value) {
  if (auto* instruction = llvm::dyn_cast<llvm::Instruction>(value))
    instruction->setHasAllowContract(true);
  return value;
}

bool isNumberConstant(Ir value) { return llvm::PatternMatch::match(value, llvm::PatternMatch::m_NonNaN()); }

/// Divisors are checked beforehand, but the lanes past the end of a row read as zero, and would trap.
Ir nonzeroLanes(const Arithmetic& m, Ir divisor) {
  if (m.isFloat() || Code::lanesOf(divisor) == 1 || llvm::getSplatValue(divisor))
    return divisor;
  return m.select(m.code.CreateIsNull(divisor), m.number(divisor, 1), divisor);
}

} // namespace

Ir Arithmetic::number(Ir like, double value) const {
  if (auto* pair = llvm::dyn_cast<llvm::StructType>(like->getType()))
    return code.complex(llvm::ConstantFP::get(pair->getElementType(0), value),
                        llvm::ConstantFP::get(pair->getElementType(0), 0));
  if (like->getType()->isFPOrFPVectorTy())
    return round(llvm::ConstantFP::get(like->getType(), value));
  return llvm::ConstantInt::get(like->getType(), static_cast<int64_t>(value), /*IsSigned=*/true,
                                /*ImplicitTrunc=*/true);
}

// LLVM fuses only where both the sum and the product allow it, so mul() decides.
Ir Arithmetic::add(Ir a, Ir b) const {
  return code.eachPart({a, b}, [&](llvm::ArrayRef<Ir> x) {
    return isInexact() ? round(contractible(code.CreateFAdd(x[0], x[1]))) : code.CreateAdd(a, b);
  });
}

Ir Arithmetic::sub(Ir a, Ir b) const {
  return code.eachPart({a, b}, [&](llvm::ArrayRef<Ir> x) {
    return isInexact() ? round(contractible(code.CreateFSub(x[0], x[1]))) : code.CreateSub(a, b);
  });
}

Ir Arithmetic::mul(Ir a, Ir b) const {
  if (!isFloat())
    return isComplex() ? complexProduct(parts(), a, b) : code.CreateMul(a, b);
  return round(mayFuse ? contractible(code.CreateFMul(a, b)) : code.CreateFMul(a, b));
}

Ir Arithmetic::negate(Ir a) const {
  return code.eachPart(
      a, [&](llvm::ArrayRef<Ir> x) { return isInexact() ? code.CreateFNeg(x[0]) : code.CreateNeg(a); });
}

Ir Arithmetic::conjugate(Ir a) const {
  if (!isComplex())
    return a;
  Ir real = code.real(a);
  return code.complex(real, code.CreateFNeg(code.imaginary(a)));
}

Ir Arithmetic::abs(Ir a) const {
  if (isComplex())
    return complexAbs(parts(), a);
  return isFloat() ? intrinsic(llvm::Intrinsic::fabs, a) : select(less(a, number(a, 0)), negate(a), a);
}

Ir Arithmetic::divide(Ir a, Ir b) const {
  if (isComplex())
    return complexQuotient(parts(), a, b);
  b = nonzeroLanes(*this, b);
  if (!isSigned(dtype))
    return isFloat() ? round(code.CreateFDiv(a, b)) : code.CreateUDiv(a, b);
  // The machine traps on the smallest integer over -1.
  Ir flips = equal(b, number(b, -1));
  return select(flips, negate(a), code.CreateSDiv(a, select(flips, number(b, 1), b)));
}

Ir Arithmetic::remainder(Ir a, Ir b) const {
  b = nonzeroLanes(*this, b);
  if (!isSigned(dtype))
    return isFloat() ? code.CreateFRem(a, b) : code.CreateURem(a, b);
  return code.CreateSRem(a, select(equal(b, number(b, -1)), number(b, 1), b));
}

Ir Arithmetic::floorDivide(Ir a, Ir b) const {
  if (!isSigned(dtype))
    return isFloat() ? intrinsic(llvm::Intrinsic::floor, divide(a, b)) : divide(a, b);
  if (const llvm::APInt* power;
      llvm::PatternMatch::match(b, llvm::PatternMatch::m_Power2(power)) && !power->isNegative())
    return code.CreateAShr(a, power->logBase2());
  Ir zero = number(a, 0);
  Ir roundedUp = code.CreateAnd(code.CreateICmpNE(remainder(a, b), zero), less(code.CreateXor(a, b), zero));
  return sub(divide(a, b), code.CreateZExt(roundedUp, a->getType()));
}

Ir Arithmetic::floorRemainder(Ir a, Ir b) const {
  if (const llvm::APInt* power;
      llvm::PatternMatch::match(b, llvm::PatternMatch::m_Power2(power)) && !power->isNegative())
    return code.CreateAnd(a, *power - 1);
  Ir rest = remainder(a, b), zero = number(a, 0);
  Ir wrongSign =
      code.CreateAnd(code.CreateNot(equal(rest, zero)), code.CreateXor(less(rest, zero), less(b, zero)));
  return select(wrongSign, add(rest, b), rest);
}

Ir Arithmetic::less(Ir a, Ir b) const {
  return isFloat()         ? code.CreateFCmpOLT(a, b)
         : isSigned(dtype) ? code.CreateICmpSLT(a, b)
                           : code.CreateICmpULT(a, b);
}

Ir Arithmetic::lessEqual(Ir a, Ir b) const {
  return isFloat()         ? code.CreateFCmpOLE(a, b)
         : isSigned(dtype) ? code.CreateICmpSLE(a, b)
                           : code.CreateICmpULE(a, b);
}

Ir Arithmetic::equal(Ir a, Ir b) const {
  Ir same = code.eachPart({a, b}, [&](llvm::ArrayRef<Ir> x) {
    return isInexact() ? code.CreateFCmpOEQ(x[0], x[1]) : code.CreateICmpEQ(a, b);
  });
  return isComplex() ? code.CreateAnd(code.real(same), code.imaginary(same)) : same;
}

Ir Arithmetic::isNan(Ir a) const {
  return isComplex() ? code.CreateFCmpUNO(code.real(a), code.imaginary(a)) : code.CreateFCmpUNO(a, a);
}

Ir Arithmetic::extreme(Ir a, Ir b, bool largest) const {
  if (isNumberConstant(a))
    std::swap(a, b);
  // One instruction on x86, which gives `a` if either is NaN.
  Ir result = select(largest ? less(a, b) : less(b, a), b, a);
  if (!isFloat() || isNumberConstant(b))
    return result;
  // All ones is a NaN, and an `or` is quicker than a blend.
  llvm::Type* bits = a->getType()->getWithNewType(code.getIntNTy(8 * sizeOf(widened(dtype))));
  if (!bits->isVectorTy())
    return select(isNan(b), b, result);
  return code.CreateBitCast(code.CreateOr(code.CreateBitCast(result, bits), code.CreateSExt(isNan(b), bits)),
                            a->getType());
}

Ir Arithmetic::convert(Ir a, DType to) const {
  if (isComplex() && runtime::isComplex(to))
    return code.eachPart(a, [&](llvm::ArrayRef<Ir> x) { return parts().convert(x[0], partOf(to)); });
  if (isComplex())
    return parts().convert(code.real(a), to);
  if (runtime::isComplex(to)) {
    Ir real = convert(a, partOf(to));
    return code.complex(real, llvm::Constant::getNullValue(real->getType()));
  }
  if (isHalf(to))
    return code.rounded(convert(a, DType::Float32), to);
  llvm::Type* type = code.typeOf(to, Code::lanesOf(a));
  if (to == DType::Bool)
    return code.CreateNot(equal(a, number(a, 0)));
  if (isFloating(to))
    return isFloat()         ? code.CreateFPCast(a, type)
           : isSigned(dtype) ? code.CreateSIToFP(a, type)
                             : code.CreateUIToFP(a, type);
  if (!isFloat())
    return code.CreateIntCast(a, type, isSigned(dtype));
  // Out of range, x86 gives the smallest integer, and so does TensorFlow.
  int bits = to == DType::Int64 ? 64 : 32;
  llvm::Type* wide = type->getWithNewBitWidth(bits);
  Ir fits = less(abs(a), number(a, std::ldexp(1.0, bits - 1)));
  Ir whole = select(fits, code.CreateFPToSI(a, wide),
                    llvm::ConstantInt::get(wide, llvm::APInt::getSignedMinValue(bits)));
  if (type == wide)
    return whole;
  // From there, its vector instructions saturate to 8 or 16 bits.
  Arithmetic n{code, DType::Int32};
  double count = std::ldexp(1.0, type->getScalarSizeInBits()), least = isSigned(to) ? -count / 2 : 0;
  whole = n.maximum(whole, n.number(whole, least));
  return code.CreateTrunc(n.minimum(whole, n.number(whole, least + count - 1)), type);
}

} // namespace tensorspool::native
