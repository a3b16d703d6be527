#include "Divergence.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Support/CheckedArithmetic.h>

namespace tensorspool::native {

using namespace llvm;

Divergence::Divergence(const OneStep& step) : loops(DominatorTree(*step.function)), step_(step) {
  append_range(blocks, ReversePostOrderTraversal(step.function));
  PostDominatorTree joins(*step.function);
  varying_.insert(step.step());
  auto progress = [&] { return varying_.size() + varyingBlocks_.size(); };
  for (size_t found = 0; std::exchange(found, progress()) != progress();)
    for (const BasicBlock* block : blocks)
      for (const Instruction& instruction : *block) {
        if (isVarying(instruction) && varying_.insert(&instruction).second && instruction.isTerminator())
          markPartial(block, joins.getNode(block)->getIDom()->getBlock());
        if (const Value* address = getLoadStorePointerOperand(&instruction); address && varies(&instruction))
          varyingBlocks_.insert_range(step.privateBlocksAt(address));
      }

  DominatorTree forks(*step.function);
  for (const BasicBlock* block : blocks) {
    const BasicBlock* join = joins.getNode(block)->getIDom()->getBlock();
    if (isPartial(block) && isPartial(join) && forks.getNode(join)->getIDom()->getBlock() == block &&
        reunites(block, join)) {
      reunions_[block] = join;
      reunited_.insert(join);
    }
  }

  strides_[step.step()] = 1;
  for (const BasicBlock* block : blocks)
    for (const Instruction& instruction : *block)
      if (std::optional<int64_t> stride = varies(&instruction) ? findStride(instruction) : std::nullopt)
        strides_[&instruction] = *stride;
}

bool Divergence::isVarying(const Instruction& instruction) const {
  if (isInterleaved(instruction) || (isa<StoreInst>(instruction) && isPartial(instruction.getParent())) ||
      any_of(instruction.operands(), [&](const Value* operand) { return varies(operand); }))
    return true;
  // Lanes enter a loop together and repeat it together, but may come to any other block by different ways.
  const BasicBlock* block = instruction.getParent();
  return isa<PHINode>(instruction) && !loops.isLoopHeader(block) &&
         any_of(predecessors(block), [&](const BasicBlock* from) { return leavesPartly(from); });
}

bool Divergence::isInterleaved(const Instruction& access) const {
  const Value* address = getLoadStorePointerOperand(&access);
  return address && any_of(step_.privateBlocksAt(address),
                           [&](const Value* block) { return varyingBlocks_.contains(block); });
}

void Divergence::markPartial(const BasicBlock* fork, const BasicBlock* join) {
  df_iterator_default_set<const BasicBlock*> seen;
  seen.insert(join);
  for (const BasicBlock* next : successors(fork))
    for (const BasicBlock* block : depth_first_ext(next, seen))
      partial_.insert(block);
}

bool Divergence::reunites(const BasicBlock* fork, const BasicBlock* join) const {
  const Loop* loop = loops.getLoopFor(fork);
  if (loop != loops.getLoopFor(join))
    return false;
  df_iterator_default_set<const BasicBlock*> seen;
  seen.insert(join);
  return !loop || none_of(depth_first_ext(fork, seen), [&](const BasicBlock* block) {
    return !loop->contains(block) || block == loop->getLoopLatch();
  });
}

std::optional<int64_t> Divergence::strideOf(const Value* value) const {
  if (!varies(value))
    return 0;
  auto found = strides_.find(value);
  return found == strides_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int64_t> Divergence::findStride(const Instruction& instruction) const {
  const DataLayout& layout = instruction.getDataLayout();
  if (!all_of(instruction.operands(), [&](const Value* operand) { return strideOf(operand); }))
    return std::nullopt;
  auto stride = [&](unsigned operand) { return *strideOf(instruction.getOperand(operand)); };
  const auto* constant =
      instruction.getNumOperands() == 2 ? dyn_cast<ConstantInt>(instruction.getOperand(1)) : nullptr;
  int64_t number = constant && constant->getBitWidth() <= 64 ? constant->getSExtValue() : -1;
  switch (instruction.getOpcode()) {
  case Instruction::Or:
    if (!cast<PossiblyDisjointInst>(instruction).isDisjoint() || !constant ||
        stride(0) % NextPowerOf2(std::max<int64_t>(number, 0)) != 0 || number < 0)
      return std::nullopt;
    [[fallthrough]];
  case Instruction::Add:
    return checkedAdd(stride(0), stride(1));
  case Instruction::Sub:
    return checkedSub(stride(0), stride(1));
  case Instruction::Mul:
    return number >= 0 ? checkedMul(stride(0), number) : std::nullopt;
  case Instruction::Shl:
    return isUInt<5>(number) ? checkedMul(stride(0), int64_t{1} << number) : std::nullopt;
  case Instruction::SExt:
  case Instruction::ZExt: // Anything but the step might wrap around between two lanes.
    return isa<Argument>(instruction.getOperand(0)) ? std::optional(stride(0)) : std::nullopt;
  case Instruction::GetElementPtr: {
    if (instruction.getNumOperands() != 2 || !instruction.getOperand(1)->getType()->isIntegerTy(64))
      return std::nullopt;
    int64_t size = layout.getTypeAllocSize(cast<GetElementPtrInst>(instruction).getSourceElementType());
    return checkedMulAdd(stride(1), size, stride(0));
  }
  default:
    return std::nullopt;
  }
}

} // namespace tensorspool::native
