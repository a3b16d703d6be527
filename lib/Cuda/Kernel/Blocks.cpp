#include "Kernel.h"

#include <llvm/IR/MDBuilder.h>

namespace tensorspool::cuda {

using namespace llvm;

BasicBlock* newBlock(IRBuilderBase& code) {
  return BasicBlock::Create(code.getContext(), "", code.GetInsertBlock()->getParent());
}

void when(IRBuilderBase& code, Ir condition, function_ref<void()> body, bool isRare) {
  BasicBlock *taken = newBlock(code), *done = newBlock(code);
  code.CreateCondBr(condition, taken, done,
                    isRare ? MDBuilder(code.getContext()).createUnlikelyBranchWeights() : nullptr);
  code.SetInsertPoint(taken);
  body();
  code.CreateBr(done);
  code.SetInsertPoint(done);
}

void forRange(IRBuilderBase& code, Ir first, Ir end, Ir stride, function_ref<void(Ir)> body) {
  BasicBlock *before = code.GetInsertBlock(), *test = newBlock(code), *loop = newBlock(code),
             *done = newBlock(code);
  code.CreateBr(test);
  code.SetInsertPoint(test);
  PHINode* index = code.CreatePHI(first->getType(), 2);
  index->addIncoming(first, before);
  code.CreateCondBr(code.CreateICmpSLT(index, end), loop, done);
  code.SetInsertPoint(loop);
  body(index);
  index->addIncoming(code.CreateAdd(index, stride, "", /*HasNUW=*/true, /*HasNSW=*/true),
                     code.GetInsertBlock());
  code.CreateBr(test);
  code.SetInsertPoint(done);
}

void replace(Instruction* old, function_ref<Ir(IRBuilderBase&)> emit) {
  BasicBlock *before = old->getParent(), *after = before->splitBasicBlock(old);
  before->getTerminator()->eraseFromParent();
  IRBuilder code(before);
  if (Ir value = emit(code))
    old->replaceAllUsesWith(value);
  code.CreateBr(after);
  old->eraseFromParent();
}

} // namespace tensorspool::cuda
