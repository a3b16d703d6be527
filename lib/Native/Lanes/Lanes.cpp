// Whether a tile can run in lanes.
#include "Widen.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>

namespace tensorspool::native {

using namespace llvm;

namespace {

/// For all lanes together.
constexpr uint64_t kMostStackBytes = 256 << 10;

bool isScalar(Type* type) {
  return type->isStructTy() ? all_of(type->subtypes(), isScalar) : !type->isVectorTy() && !type->isArrayTy();
}

bool canWiden(const OneStep& step, const Divergence& divergence, const Instruction& instruction) {
  if (const auto* store = dyn_cast<StoreInst>(&instruction))
    return (step.isOutput(store->getPointerOperand()) ||
            !step.privateBlocksAt(store->getPointerOperand()).empty()) &&
           VectorType::isValidElementType(store->getValueOperand()->getType());
  if (instruction.isTerminator())
    return isa<BranchInst, ReturnInst>(instruction);
  if (step.givesUp(instruction))
    return true;
  if (!divergence.varies(&instruction))
    return isa<LoadInst>(instruction) || !instruction.mayWriteToMemory();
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

} // namespace

Function* tilesInLanes(const ScalarTile& tile, int lanes) {
  OneStep step(tile);
  if (!step.simplify() || !step.interleavePrivateMemory(lanes))
    return nullptr;
  Divergence divergence(step);
  uint64_t stackBytes = 0;
  for (const BasicBlock* block : divergence.blocks)
    for (const Instruction& instruction : *block) {
      if (const auto* memory = dyn_cast<AllocaInst>(&instruction))
        stackBytes += memory->getAllocationSize(memory->getDataLayout())->getFixedValue();
      if (!canWiden(step, divergence, instruction) || stackBytes > kMostStackBytes)
        return nullptr;
    }
  return widen(step, divergence, lanes);
}

} // namespace tensorspool::native
