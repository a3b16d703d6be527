// How numbers lie in registers, where that differs from memory:
//
//     dtype               memory                registers
//     bool                i8                    i1
//     float16, bfloat16   i16                   float, which holds a number of that dtype
//     complex             re im re im ...       a struct of the real parts and the imaginary parts
#include "Code.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>

namespace tensorspool::native {

namespace {

constexpr uint32_t kFloatMagnitude = 0x7fffffff, kFloat16Sign = 0x8000, kFloat16Infinity = 0x7c00;
/// A float has 13 more bits of fraction than a float16, and an exponent that is biased by 112 more.
constexpr uint32_t kDroppedBits = 13, kRebias = 112 << 23;

Ir like(Ir bits, uint32_t value) { return llvm::ConstantInt::get(bits->getType(), value); }

Ir bitsOf(Code& code, Ir value) {
  return code.CreateBitCast(value, value->getType()->getWithNewType(code.getInt32Ty()));
}

Ir floatOf(Code& code, Ir bits) {
  return code.CreateBitCast(bits, bits->getType()->getWithNewType(code.getFloatTy()));
}

/// Adds what makes dropping the last bits round to the nearest, and to even.
Ir towardsNearest(Code& code, Ir bits, int dropped) {
  Ir odd = code.CreateAnd(code.CreateLShr(bits, dropped), 1);
  return code.CreateAdd(code.CreateAdd(bits, like(bits, (1 << (dropped - 1)) - 1)), odd);
}

/// For CPUs that lack the instruction. The bits of a float16 are in 32-bit integers here.
Ir widenByHand(Code& code, Ir half) {
  Ir size = code.CreateAnd(half, kFloat16Sign - 1);
  Ir isFinite = code.CreateICmpSLT(size, like(size, kFloat16Infinity));
  Ir normal = code.CreateAdd(code.CreateShl(size, kDroppedBits),
                             code.CreateSelect(isFinite, like(size, kRebias), like(size, 2 * kRebias)));
  Ir units = code.CreateSIToFP(size, size->getType()->getWithNewType(code.getFloatTy()));
  Ir tiny = bitsOf(code, code.CreateFMul(units, llvm::ConstantFP::get(units->getType(), 0x1p-24)));
  Ir bits = code.CreateSelect(code.CreateICmpSLT(size, like(size, 0x400)), tiny, normal);
  return floatOf(code, code.CreateOr(bits, code.CreateShl(code.CreateAnd(half, kFloat16Sign), 16)));
}

Ir narrowByHand(Code& code, Ir value) {
  Ir bits = bitsOf(code, value), size = code.CreateAnd(bits, kFloatMagnitude);
  auto isBelow = [&](float limit) {
    return code.CreateICmpSLT(size, like(size, std::bit_cast<uint32_t>(limit)));
  };
  Ir normal = code.CreateLShr(towardsNearest(code, code.CreateSub(size, like(size, kRebias)), kDroppedBits),
                              kDroppedBits);
  // The last bit of 0.5 is worth the smallest float16.
  Ir shifter = llvm::ConstantFP::get(value->getType(), 0.5);
  Ir tiny =
      code.CreateSub(bitsOf(code, code.CreateFAdd(floatOf(code, size), shifter)), bitsOf(code, shifter));
  Ir huge = code.CreateSelect(code.CreateFCmpUNO(value, value), like(size, kFloat16Infinity | 0x200),
                              like(size, kFloat16Infinity));
  Ir half = code.CreateSelect(isBelow(0x1p-14F), tiny, code.CreateSelect(isBelow(0x1p16F), normal, huge));
  return code.CreateOr(half, code.CreateAnd(code.CreateLShr(bits, 16), kFloat16Sign));
}

/// Keeps LLVM from moving arithmetic to the type `half`, for which it has few vector instructions.
Ir fenced(Code& code, Ir value) {
  return llvm::isa<llvm::Constant>(value) ? value : code.CreateArithmeticFence(value, value->getType());
}

} // namespace

llvm::Type* Code::typeOf(DType dtype, int lanes) {
  if (isComplex(dtype))
    return llvm::StructType::get(typeOf(partOf(dtype), lanes), typeOf(partOf(dtype), lanes));
  llvm::Type* type = dtype == DType::Float64 ? getDoubleTy()
                     : isFloating(dtype)     ? getFloatTy()
                                             : getIntNTy(dtype == DType::Bool ? 1 : 8 * sizeOf(dtype));
  return lanes == 1 ? type : llvm::FixedVectorType::get(type, lanes);
}

llvm::Type* Code::storedType(DType dtype, int lanes) {
  if (isComplex(dtype))
    return typeOf(partOf(dtype), 2 * lanes);
  return typeOf(dtype == DType::Bool ? DType::UInt8 : isHalf(dtype) ? DType::UInt16 : dtype, lanes);
}

Ir Code::storedMask(const Index& at, DType dtype) {
  if (!isComplex(dtype))
    return maskOf(at);
  return maskOf({.lanes = 2 * at.lanes, .active = mul(at.active, index(2))});
}

bool Code::convertsFloat16() const {
  return vectorBytes_ > 16 || !function_->getParent()->getTargetTriple().isX86();
}

Ir Code::toStored(Ir value, DType dtype) {
  int lanes = lanesOf(value);
  llvm::Type* type = storedType(dtype, lanes);
  if (isComplex(dtype) && lanes == 1)
    return CreateInsertElement(spread(real(value), 2), imaginary(value), 1);
  if (isComplex(dtype))
    return CreateShuffleVector(real(value), imaginary(value), llvm::createInterleaveMask(lanes, 2));
  if (dtype == DType::BFloat16)
    return CreateTrunc(CreateLShr(bitsOf(*this, value), 16), type);
  if (dtype != DType::Float16)
    return CreateZExtOrBitCast(value, type);
  if (Ir bits = float16Bits_.lookup(value))
    return bits;
  if (!convertsFloat16())
    return CreateTrunc(narrowByHand(*this, value), type);
  return CreateBitCast(CreateFPTrunc(fenced(*this, value), type->getWithNewType(getHalfTy())), type);
}

Ir Code::fromStored(Ir stored, DType dtype) {
  int lanes = lanesOf(stored);
  if (isComplex(dtype))
    return complex(shuffle(stored, llvm::createStrideMask(0, 2, lanes / 2)),
                   shuffle(stored, llvm::createStrideMask(1, 2, lanes / 2)));
  if (dtype == DType::BFloat16)
    return floatOf(*this, CreateShl(CreateZExt(stored, typeOf(DType::UInt32, lanes)), 16));
  if (dtype != DType::Float16)
    return dtype == DType::Bool ? CreateIsNotNull(stored) : stored;
  Ir value =
      convertsFloat16()
          ? fenced(*this, CreateFPExt(CreateBitCast(stored, stored->getType()->getWithNewType(getHalfTy())),
                                      typeOf(dtype, lanes)))
          : widenByHand(*this, CreateZExt(stored, typeOf(DType::UInt32, lanes)));
  float16Bits_[value] = stored;
  return value;
}

Ir Code::rounded(Ir value, DType dtype) {
  if (dtype != DType::BFloat16)
    return dtype == DType::Float16 ? fromStored(toStored(value, dtype), dtype) : value;
  // The fraction of a NaN could carry into its sign.
  Ir bits = CreateAnd(towardsNearest(*this, bitsOf(*this, value), 16), 0xffff0000);
  return CreateSelect(CreateFCmpUNO(value, value), llvm::ConstantFP::getNaN(value->getType()),
                      floatOf(*this, bits));
}

Ir Code::complex(Ir real, Ir imaginary) {
  Ir pair = llvm::PoisonValue::get(llvm::StructType::get(real->getType(), real->getType()));
  return CreateInsertValue(CreateInsertValue(pair, real, 0), imaginary, 1);
}

Ir Code::part(Ir number, unsigned which) {
  Ir inserted = llvm::FindInsertedValue(number, which);
  return inserted ? inserted : CreateExtractValue(number, which);
}

Ir Code::eachPart(llvm::ArrayRef<Ir> values, llvm::function_ref<Ir(llvm::ArrayRef<Ir>)> apply) {
  if (!values[0]->getType()->isStructTy())
    return apply(values);
  auto applyTo = [&](unsigned which) {
    return apply(llvm::map_to_vector(values, [&](Ir value) { return value ? part(value, which) : nullptr; }));
  };
  Ir first = applyTo(0);
  return complex(first, applyTo(1));
}

} // namespace tensorspool::native
