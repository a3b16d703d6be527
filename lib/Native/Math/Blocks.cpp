#include "Blocks.h"

#include "tensorspool/Native/VectorMath.h"

#include <llvm/IR/MDBuilder.h>

using llvm::BasicBlock, llvm::Value;

namespace tensorspool::native::math {
namespace {

BasicBlock* nextBlock(llvm::IRBuilderBase& builder) {
  BasicBlock* current = builder.GetInsertBlock();
  return BasicBlock::Create(builder.getContext(), "", current->getParent(), current->getNextNode());
}

void keepRolled(llvm::Instruction* backEdge) {
  llvm::LLVMContext& context = backEdge->getContext();
  auto* disable = llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"));
  auto* loop = llvm::MDNode::getDistinct(context, {nullptr, disable});
  loop->replaceOperandWith(0, loop);
  backEdge->setMetadata(llvm::LLVMContext::MD_loop, loop);
}

} // namespace

Value* ifAnyLane(llvm::IRBuilderBase& builder, Value* condition, unsigned weight,
                 llvm::function_ref<Value*()> rare, llvm::function_ref<Value*()> usual) {
  condition = builder.CreateFreeze(condition); // Lanes that the caller will discard may be poison.
  if (condition->getType()->isVectorTy())
    condition = builder.CreateOrReduce(condition);
  BasicBlock* join = nextBlock(builder);
  BasicBlock* rareBlock = nextBlock(builder);
  BasicBlock* usualBlock = nextBlock(builder);
  builder.CreateCondBr(condition, rareBlock, usualBlock,
                       llvm::MDBuilder(builder.getContext()).createBranchWeights(1, weight));
  auto emit = [&](BasicBlock* block, llvm::function_ref<Value*()> body) {
    builder.SetInsertPoint(block);
    Value* result = body();
    return std::pair(result, builder.CreateBr(join)->getParent());
  };
  auto [usualResult, usualEnd] = emit(usualBlock, usual);
  auto [rareResult, rareEnd] = emit(rareBlock, rare);
  builder.SetInsertPoint(join);
  llvm::PHINode* result = builder.CreatePHI(usualResult->getType(), 2);
  result->addIncoming(usualResult, usualEnd);
  result->addIncoming(rareResult, rareEnd);
  return result;
}

Value* callPerLane(llvm::IRBuilderBase& builder, llvm::Intrinsic::ID function,
                   llvm::ArrayRef<Value*> arguments) {
  llvm::Type* type = arguments[0]->getType();
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  if (!vector || vector->getNumElements() <= 2)
    return builder.CreateIntrinsic(function, {type}, arguments);

  BasicBlock* before = builder.GetInsertBlock();
  BasicBlock* after = nextBlock(builder);
  BasicBlock* loop = nextBlock(builder);
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  llvm::PHINode* lane = builder.CreatePHI(builder.getInt64Ty(), 2);
  llvm::PHINode* earlier = builder.CreatePHI(type, 2);
  llvm::SmallVector<Value*, 2> scalars;
  for (Value* argument : arguments)
    scalars.push_back(builder.CreateExtractElement(argument, lane));
  Value* scalar = builder.CreateIntrinsic(function, {vector->getElementType()}, scalars);
  Value* results = builder.CreateInsertElement(earlier, scalar, lane);
  Value* next = builder.CreateAdd(lane, builder.getInt64(1));
  keepRolled(builder.CreateCondBr(builder.CreateICmpEQ(next, builder.getInt64(vector->getNumElements())),
                                  after, loop));
  lane->addIncoming(builder.getInt64(0), before);
  lane->addIncoming(next, loop);
  earlier->addIncoming(llvm::PoisonValue::get(type), before);
  earlier->addIncoming(results, loop);
  builder.SetInsertPoint(after);
  return results;
}

} // namespace tensorspool::native::math
