// Where the CPU's code would raise an error, a kernel sets a flag and ends. Checks lie outside sections, so a
// team ends as one, and none of its threads is left at a barrier.
#include "Kernel.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

namespace tensorspool::cuda {

using namespace llvm;

void cutFailures(Kernel& kernel) {
  Function& function = *kernel.function;
  for (BasicBlock& block : function)
    ConstantFoldTerminator(&block);

  // The way to an error may have loops, which prepare the operands that its message needs.
  SmallSetVector<BasicBlock*, 32> canSucceed;
  for (BasicBlock& block : function)
    if (isa<ReturnInst>(block.getTerminator()))
      canSucceed.insert(&block);
  for (size_t next = 0; next < canSucceed.size(); ++next)
    canSucceed.insert_range(predecessors(canSucceed[next]));
  if (!canSucceed.contains(&function.getEntryBlock()))
    refuse("it always fails, or never ends");

  IRBuilder code(BasicBlock::Create(function.getContext(), "", &function));
  kernel.signalFailure(code);
  code.CreateRetVoid();
  for (BasicBlock* block : canSucceed)
    for (BasicBlock* successor : to_vector(successors(block)))
      if (!canSucceed.contains(successor)) {
        successor->removePredecessor(block, /*KeepOneInputPHIs=*/true);
        block->getTerminator()->replaceSuccessorWith(successor, code.GetInsertBlock());
      }
  EliminateUnreachableBlocks(function);

  // The C library mends the rare complex results that overflow. This thread alone is there, so it goes on.
  for (Instruction& instruction : make_early_inc_range(instructions(function)))
    if (auto* call = dyn_cast<CallInst>(&instruction);
        call && call->getCalledFunction()->getName() == "tensorspool_complex_function") {
      code.SetInsertPoint(call);
      kernel.signalFailure(code);
      call->eraseFromParent();
    }
}

} // namespace tensorspool::cuda
