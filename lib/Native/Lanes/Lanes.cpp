// Whether a step can run in lanes, and whether that pays.
#include "Widen.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>

namespace tensorspool::native {

using namespace llvm;

namespace {

/// Of the memory that each lane has to itself.
constexpr uint64_t kMostPrivateBytes = 4096;
/// The guess at the gain must reach this.
constexpr double kLeastGain = 2;

bool isScalar(Type* type) {
  return type->isStructTy() ? all_of(type->subtypes(), isScalar) : !type->isVectorTy() && !type->isArrayTy();
}

bool canWiden(const OneStep& step, const Divergence& divergence, const Instruction& instruction) {
  if (const auto* store = dyn_cast<StoreInst>(&instruction))
    return step.owns(store->getPointerOperand()) && divergence.varies(store->getPointerOperand()) &&
           VectorType::isValidElementType(store->getValueOperand()->getType());
  if (instruction.isTerminator())
    return isa<BranchInst, ReturnInst>(instruction);
  if (step.givesUp(instruction))
    return true;
  if (!divergence.varies(&instruction))
    return isa<LoadInst>(instruction) || !instruction.mayWriteToMemory();
  if (const auto* memory = dyn_cast<AllocaInst>(&instruction))
    return *divergence.strideOf(memory) <= static_cast<int64_t>(kMostPrivateBytes);
  if (!isScalar(instruction.getType()) || !all_of(instruction.operand_values(), [](const Value* operand) {
        return isScalar(operand->getType());
      }))
    return false;
  if (const auto* call = dyn_cast<IntrinsicInst>(&instruction))
    return !call->getType()->isStructTy() && (isTriviallyVectorizable(call->getIntrinsicID()) ||
                                              call->getIntrinsicID() == Intrinsic::arithmetic_fence);
  if (isa<LoadInst>(instruction))
    return !instruction.getType()->isStructTy();
  return isa<PHINode, BinaryOperator, UnaryOperator, CastInst, CmpInst, SelectInst, FreezeInst,
             GetElementPtrInst, InsertValueInst, ExtractValueInst>(instruction);
}

/// Whether the CPU has to take the lanes one at a time.
bool goesLaneByLane(const Divergence& divergence, const Instruction& instruction) {
  if (isa<LoadInst, StoreInst>(instruction))
    return !isContiguous(divergence, instruction);
  if (const auto* call = dyn_cast<IntrinsicInst>(&instruction))
    return is_contained({Intrinsic::sin, Intrinsic::cos, Intrinsic::pow}, call->getIntrinsicID());
  return instruction.getOpcode() == Instruction::FRem ||
         (instruction.isIntDivRem() && !isa<Constant>(instruction.getOperand(1)));
}

double costInLanes(const Divergence& divergence, const Instruction& instruction, int lanes) {
  if (divergence.strideOf(&instruction))
    return 1;
  if (goesLaneByLane(divergence, instruction))
    return 2 * lanes;
  return instruction.getType()->getScalarSizeInBits() > 32 || instruction.isTerminator() ? 2 : 1;
}

} // namespace

Function* stepsInLanes(const StepLoop& loop, int lanes) {
  OneStep step(loop);
  if (!step.simplify())
    return nullptr;
  Divergence divergence(step);
  double cost = 0;
  for (const BasicBlock* block : divergence.blocks)
    for (const Instruction& instruction : *block) {
      if (!canWiden(step, divergence, instruction))
        return nullptr;
      cost += visitsAt(divergence.loops.getLoopDepth(block)) * costInLanes(divergence, instruction, lanes);
    }
  return cost * kLeastGain <= step.scalarCost * lanes ? widen(step, divergence, lanes) : nullptr;
}

} // namespace tensorspool::native
