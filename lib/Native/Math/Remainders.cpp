// Exact remainders, for a target without libm.
#include "Remainders.h"

#include "tensorspool/Native/VectorMath.h"

#include <llvm/IR/Module.h>

using llvm::APInt, llvm::BasicBlock, llvm::Value;

namespace tensorspool::native::math {
namespace {

/// The table of 2 / pi has one word before the point, and enough after it for the largest double.
constexpr unsigned kWords = 21, kFractionBits = 64 * (kWords - 1), kWindowBits = 192;

/// By Machin's formula, in fixed point.
llvm::Constant* bitsOfTwoOverPi(llvm::LLVMContext& context) {
  constexpr unsigned kGuardBits = 64, kPoint = kFractionBits + kGuardBits, kWidth = 2 * kPoint + 64;
  auto arctangentOfInverse = [](uint64_t n) {
    APInt sum(kWidth, 0), power = APInt::getOneBitSet(kWidth, kPoint).udiv(n);
    for (uint64_t odd = 1; !power.isZero(); odd += 2, power = power.udiv(n * n))
      sum += odd % 4 == 1 ? power.udiv(odd) : -power.udiv(odd);
    return sum;
  };
  APInt pi = arctangentOfInverse(5) * 16 - arctangentOfInverse(239) * 4;
  APInt ratio = APInt::getOneBitSet(kWidth, kPoint + kFractionBits + 1).udiv(pi);
  llvm::SmallVector<uint64_t> words;
  for (unsigned word = kWords; word-- > 0;)
    words.push_back(ratio.extractBitsAsZExtValue(64, 64 * word));
  return llvm::ConstantDataArray::get(context, words);
}

/// Runs `step` on a value while `goesOn` holds for it.
Value* repeat(llvm::IRBuilderBase& builder, Value* first, llvm::function_ref<Value*(Value*)> goesOn,
              llvm::function_ref<Value*(Value*)> step) {
  BasicBlock* before = builder.GetInsertBlock();
  auto block = [&] { return BasicBlock::Create(builder.getContext(), "", before->getParent()); };
  BasicBlock *test = block(), *body = block(), *done = block();
  builder.CreateBr(test);
  builder.SetInsertPoint(test);
  llvm::PHINode* value = builder.CreatePHI(first->getType(), 2);
  value->addIncoming(first, before);
  builder.CreateCondBr(goesOn(value), body, done);
  builder.SetInsertPoint(body);
  Value* next = step(value);
  value->addIncoming(next, builder.CreateBr(test)->getParent());
  builder.SetInsertPoint(done);
  return value;
}

} // namespace

/// Payne and Hanek's method. Of 2 / pi, earlier bits than a window only add whole turns, and later ones too
/// little.
QuarterTurns::QuarterTurns(Arithmetic& a, Value* x) {
  llvm::IRBuilderBase& builder = a.builder;
  llvm::Constant* bits = bitsOfTwoOverPi(builder.getContext());
  auto* table =
      new llvm::GlobalVariable(*builder.GetInsertBlock()->getModule(), bits->getType(), /*isConstant=*/true,
                               llvm::GlobalValue::PrivateLinkage, bits, "two_over_pi");
  Value* field = builder.CreateLShr(a.toBits(a.atLeast(a.abs(x), 0.5)), a.mantissaBits());
  field = builder.CreateAnd(field, 2 * a.exponentBias() + 1);
  uint64_t one = uint64_t{1} << a.mantissaBits();
  Value* mantissa = builder.CreateOr(builder.CreateAnd(a.toBits(x), one - 1), one);
  // The window starts at the bit that the mantissa's last one takes to the value 2.
  Value* start = builder.CreateSub(field, a.integer(a.exponentBias() + a.mantissaBits() - 62));
  start = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, start, a.integer(64 * (kWords - 4) + 63));
  auto wordAt = [&](unsigned offset) {
    Value* position = builder.CreateAdd(builder.CreateLShr(start, 6), a.integer(offset));
    return builder.CreateLoad(a.integerType, builder.CreateGEP(a.integerType, table, position));
  };
  llvm::Type* wide = builder.getIntNTy(kWindowBits);
  Value* window = llvm::Constant::getNullValue(wide);
  for (unsigned word = 0; word < kWindowBits / 64; ++word) {
    Value* next = builder.CreateIntrinsic(llvm::Intrinsic::fshl, {a.integerType},
                                          {wordAt(word), wordAt(word + 1), start});
    window = builder.CreateOr(builder.CreateShl(window, 64), builder.CreateZExt(next, wide));
  }
  Value* turns = builder.CreateMul(window, builder.CreateZExt(mantissa, wide));
  turns = builder.CreateSelect(a.less(x, 0.0), builder.CreateNeg(turns), turns);
  auto bitsFrom = [&](unsigned lowest) {
    return builder.CreateTrunc(builder.CreateLShr(turns, lowest), a.integerType);
  };
  whole = builder.CreateLShr(builder.CreateAdd(bitsFrom(kWindowBits - 3), a.integer(1)), 1);
  Value* high = builder.CreateSIToFP(bitsFrom(kWindowBits - 66), a.type);
  Value* low = builder.CreateUIToFP(bitsFrom(kWindowBits - 130), a.type);
  rest = a.mul(a.mulAdd(low, 0x1p-64, high), std::numbers::pi * 0x1p-65);
}

Value* ownRemainder(llvm::IRBuilderBase& builder, Value* x, Value* y) {
  Arithmetic a(builder, builder.getDoubleTy());
  Value *size = a.abs(builder.CreateFPExt(x, a.type)), *divisor = a.abs(builder.CreateFPExt(y, a.type));
  Value* isDefined = builder.CreateAnd(a.less(size, INFINITY), a.less(0.0, divisor));
  auto reaches = [&](Value* left, Value* right) { return builder.CreateFCmpOGE(left, right); };
  // Each round takes off a multiple of the divisor whose quotient is short enough to be exact.
  constexpr double kStride = 0x1p48;
  Value* left = repeat(
      builder, a.select(isDefined, size, NAN), [&](Value* rest) { return reaches(rest, divisor); },
      [&](Value* rest) {
        Value* limit = a.mul(rest, 1 / kStride);
        Value* multiple = repeat(
            builder, divisor, [&](Value* each) { return a.less(each, limit); },
            [&](Value* each) { return a.mul(each, kStride / 2); });
        Value* quotient = builder.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a.div(rest, multiple));
        rest = builder.CreateIntrinsic(llvm::Intrinsic::fma, {a.type}, {a.neg(quotient), multiple, rest});
        return a.select(a.less(rest, 0.0), a.add(rest, multiple), rest);
      });
  return builder.CreateCopySign(builder.CreateFPTrunc(left, x->getType()), x);
}

} // namespace tensorspool::native::math
