#include "OneStep.h"

#include "tensorspool/Native/VectorMath.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/Utils/Local.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/ProfDataUtils.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/Scalarizer.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/LCSSA.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/LowerSwitch.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

namespace tensorspool::native {

using namespace llvm;

namespace {

/// The passes expect far less, but could be wrong. A longer tile would make the first call wait too long.
constexpr unsigned kMostInstructions = 30'000;
constexpr StringLiteral kPrivateMemory = "tensorspool.private";

SmallVector<const Value*, 2> objectsAt(const Value* address) {
  SmallVector<const Value*, 2> objects;
  getUnderlyingObjects(address, objects, nullptr, /*MaxLookup=*/0);
  return objects;
}

bool callsRuntime(const BasicBlock& block) {
  return any_of(block, [](const Instruction& each) {
    return isa<CallInst>(each) && !isa<IntrinsicInst>(each) && !OneStep::isPrivateMemory(&each);
  });
}

/// LLVM's scalarizer passes over these.
void expandAnyLane(Function& function) {
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    auto* call = dyn_cast<IntrinsicInst>(&instruction);
    if (!call || call->getIntrinsicID() != Intrinsic::vector_reduce_or)
      continue;
    IRBuilder builder(call);
    Value *vector = call->getArgOperand(0), *any = Constant::getNullValue(call->getType());
    for (uint64_t lane = 0; lane < cast<FixedVectorType>(vector->getType())->getNumElements(); ++lane)
      any = builder.CreateOr(builder.CreateExtractElement(vector, lane), any);
    call->replaceAllUsesWith(any);
    call->eraseFromParent();
  }
}

/// InstCombine turns a phi of loads into a load from a phi of addresses, which lanes would have to gather
/// from.
void undoSunkLoads(Function& function) {
  for (BasicBlock& block : function)
    for (Instruction& instruction : make_early_inc_range(block)) {
      if (instruction.mayWriteToMemory())
        break;
      auto* load = dyn_cast<LoadInst>(&instruction);
      auto* addresses = load ? dyn_cast<PHINode>(load->getPointerOperand()) : nullptr;
      if (!addresses || addresses->getParent() != &block || !addresses->hasOneUse())
        continue;
      PHINode* value = PHINode::Create(load->getType(), 2, "", block.begin());
      for (auto [address, from] : zip(addresses->incoming_values(), addresses->blocks()))
        value->addIncoming(
            IRBuilder(from->getTerminator()).CreateAlignedLoad(load->getType(), address, load->getAlign()),
            from);
      load->replaceAllUsesWith(value);
      load->eraseFromParent();
      addresses->eraseFromParent();
    }
}

} // namespace

Value* privateMemoryAt(IRBuilderBase& builder, Value* offset) {
  FunctionCallee marker = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      kPrivateMemory, builder.getPtrTy(), offset->getType());
  auto* function = cast<Function>(marker.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  return builder.CreateCall(marker, offset);
}

OneStep::OneStep(const ScalarTile& tile)
    : function(tile.function), outputs_(tile.outputs.begin(), tile.outputs.end()) {
  LLVMContext& context = function->getContext();
  giveUpIf_ = Function::Create(FunctionType::get(Type::getVoidTy(context), Type::getInt1Ty(context), false),
                               GlobalValue::ExternalLinkage, "", function->getParent());
  giveUpIf_->setOnlyAccessesInaccessibleMemory();
}

OneStep::~OneStep() {
  function->eraseFromParent();
  giveUpIf_->eraseFromParent();
}

bool OneStep::isPrivateMemory(const Value* value) {
  const auto* call = dyn_cast<CallInst>(value);
  return call && call->getCalledFunction()->getName() == kPrivateMemory;
}

SmallVector<const Value*, 2> OneStep::privateBlocksAt(const Value* address) const {
  return filter_to_vector<2>(objectsAt(address), [](const Value* object) {
    return isa<AllocaInst>(object) || isPrivateMemory(object);
  });
}

bool OneStep::isOutput(const Value* address) const {
  return all_of(objectsAt(address), [&](const Value* object) {
    return any_of(outputs_, [&](Value* output) { return output == object; });
  });
}

bool OneStep::interleavePrivateMemory(int64_t width) {
  const DataLayout& layout = function->getDataLayout();
  DenseMap<const Value*, uint64_t> sizes;
  for (Instruction& instruction : instructions(function))
    for (Value* address : instruction.operands()) {
      auto blocks =
          address->getType()->isPointerTy() ? privateBlocksAt(address) : SmallVector<const Value*, 2>();
      if (blocks.empty() || isa<GetElementPtrInst, PHINode, SelectInst>(instruction))
        continue;
      if (getLoadStorePointerOperand(&instruction) != address || blocks.size() != objectsAt(address).size())
        return false;
      uint64_t bits = layout.getTypeSizeInBits(getLoadStoreType(&instruction));
      for (const Value* block : blocks)
        if (bits < 8 || sizes.try_emplace(block, bits).first->second != bits)
          return false;
    }
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    IRBuilder builder(&instruction);
    if (auto* memory = dyn_cast<AllocaInst>(&instruction)) {
      memory->setAllocatedType(
          ArrayType::get(builder.getInt8Ty(), memory->getAllocationSize(layout)->getFixedValue() * width));
      memory->setOperand(0, builder.getInt32(1));
      memory->setAlignment(Align(64));
    } else if (isPrivateMemory(&instruction)) {
      instruction.setOperand(0, builder.CreateMul(instruction.getOperand(0), builder.getInt64(width)));
    } else if (isa<GetElementPtrInst>(instruction) && !privateBlocksAt(&instruction).empty()) {
      Value* offset =
          builder.CreateMul(emitGEPOffset(&builder, layout, &instruction), builder.getInt64(width));
      instruction.replaceAllUsesWith(builder.CreatePtrAdd(instruction.getOperand(0), offset));
      instruction.eraseFromParent();
    }
  }
  return true;
}

bool OneStep::givesUp(const Instruction& instruction) const {
  const auto* call = dyn_cast<CallInst>(&instruction);
  return call && call->getCalledFunction() == giveUpIf_;
}

/// Fails if a call is on any path that is not marked as rare.
bool OneStep::cutRuntimeCalls() {
  SmallPtrSet<BasicBlock*, 16> doomed;
  auto isDoomed = [&](BasicBlock* block) { return doomed.contains(block); };
  SmallVector<BasicBlock*> blocks(post_order(function));
  for (BasicBlock* block : blocks)
    if (callsRuntime(*block) || (!succ_empty(block) && all_of(successors(block), isDoomed)))
      doomed.insert(block);
  for (BasicBlock* block : blocks) {
    if (isDoomed(block) || none_of(successors(block), isDoomed))
      continue;
    auto* branch = dyn_cast<BranchInst>(block->getTerminator());
    if (!branch || branch->isUnconditional() || !hasBranchWeightMD(*branch))
      return false;
    IRBuilder builder(branch);
    bool whenTrue = isDoomed(branch->getSuccessor(0));
    builder.CreateCall(giveUpIf_,
                       whenTrue ? branch->getCondition() : builder.CreateNot(branch->getCondition()));
    branch->setCondition(builder.getInt1(!whenTrue));
  }
  if (isDoomed(&function->getEntryBlock()))
    return false;
  removeUnreachableBlocks(*function);
  return true;
}

bool OneStep::simplify() {
  // Some lanes would take a shortcut and others not, so that both ways would run.
  for (Instruction& instruction : instructions(function))
    if (instruction.hasMetadata(math::kMayHold))
      instruction.replaceAllUsesWith(ConstantInt::getTrue(instruction.getType()));
  removeUnreachableBlocks(*function);
  if (!cutRuntimeCalls() || function->getInstructionCount() > kMostInstructions)
    return false;
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassBuilder builder;
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  auto run = [&](auto... each) {
    FunctionPassManager passes;
    (passes.addPass(std::move(each)), ...);
    passes.run(*function, functions);
  };
  run(PromotePass(), EarlyCSEPass(), ADCEPass());
  expandAnyLane(*function);
  run(ScalarizerPass({.ScalarizeLoadStore = true}));
  if (function->getInstructionCount() > kMostInstructions)
    return false;
  run(SROAPass(SROAOptions::PreserveCFG), SimplifyCFGPass(), EarlyCSEPass(), InstCombinePass(), ADCEPass(),
      SimplifyCFGPass());
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    auto* condition = givesUp(instruction) ? dyn_cast<Constant>(instruction.getOperand(0)) : nullptr;
    if ((condition && condition->isNullValue()) || isa<AssumeInst>(instruction))
      instruction.eraseFromParent();
  }
  undoSunkLoads(*function);
  run(InvalidateAllAnalysesPass(), LowerSwitchPass(), LoopSimplifyPass(), LCSSAPass());
  return true;
}

} // namespace tensorspool::native
