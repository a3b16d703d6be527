#include "Kernel.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

/// One thread of each block adds to a counter, and waits until all have. The counter only grows, and may
/// wrap.
void waitForGrid(Kernel& kernel, IRBuilderBase& code, AllocaInst* expected) {
  Type* word = code.getInt32Ty();
  Ir counter = kernel.parameter({Parameter::Barrier});
  Ir goal = code.CreateAdd(code.CreateLoad(word, expected), code.CreateTrunc(kernel.blocks(code), word));
  code.CreateStore(goal, expected);
  waitForBlock(code);
  when(code, code.CreateIsNull(kernel.threadInBlock(code)), [&] {
    SyncScope::ID device = code.getContext().getOrInsertSyncScopeID("device");
    // LLVM would silently drop this ordering from the addition itself.
    code.CreateFence(AtomicOrdering::Release, device);
    code.CreateAtomicRMW(AtomicRMWInst::Add, counter, code.getInt32(1), Align(4), AtomicOrdering::Monotonic,
                         device);
    BasicBlock *again = newBlock(code), *done = newBlock(code);
    code.CreateBr(again);
    code.SetInsertPoint(again);
    LoadInst* arrived = code.CreateLoad(word, counter);
    arrived->setAtomic(AtomicOrdering::Acquire, device);
    code.CreateCondBr(code.CreateIsNeg(code.CreateSub(arrived, goal)), again, done);
    code.SetInsertPoint(done);
  });
  waitForBlock(code);
}

} // namespace

void waitForBlock(IRBuilderBase& code) {
  code.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {code.getInt32(0)});
}

void lowerBarriers(Kernel& kernel) {
  IntegerType* word = Type::getInt32Ty(kernel.function->getContext());
  AllocaInst* expected = kernel.variable(word, ConstantInt::get(word, 0));
  for (CallInst* marker : kernel.all(Marker::Barrier))
    replace(marker, [&](IRBuilderBase& code) {
      kernel.image.hasBarriers = kernel.isWholeGrid();
      if (kernel.isWholeGrid())
        waitForGrid(kernel, code, expected);
      else if (kernel.isInWarp())
        code.CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, {kernel.laneMask(code)});
      else
        waitForBlock(code);
      return nullptr;
    });
}

} // namespace tensorspool::cuda
