#include "OneStep.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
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
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/LCSSA.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/LowerSwitch.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

namespace tensorspool::native {

using namespace llvm;

namespace {

/// A longer step would make the first call wait too long.
constexpr unsigned kMostInstructions = 8000;

bool callsRuntime(const BasicBlock& block) {
  return any_of(block,
                [](const Instruction& each) { return isa<CallInst>(each) && !isa<IntrinsicInst>(each); });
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

} // namespace

OneStep::OneStep(const StepLoop& loop) {
  Module* module = loop.function->getParent();
  IRBuilder builder(module->getContext());
  auto declare = [&](ArrayRef<Type*> arguments) {
    return Function::Create(FunctionType::get(builder.getVoidTy(), arguments, false),
                            GlobalValue::ExternalLinkage, "", module);
  };
  giveUpIf_ = declare(builder.getInt1Ty());
  giveUpIf_->setOnlyAccessesInaccessibleMemory();
  function = declare({builder.getPtrTy(), builder.getPtrTy(), builder.getInt32Ty()});

  builder.SetInsertPoint(BasicBlock::Create(module->getContext(), "", function));
  Value* begin = builder.CreateZExt(step(), builder.getInt64Ty(), "", /*IsNonNeg=*/true);
  Value* arguments[] = {function->getArg(0), function->getArg(1), begin,
                        builder.CreateAdd(begin, builder.getInt64(1))};
  ValueToValueMapTy copies;
  for (auto [argument, value] : zip(loop.function->args(), arguments))
    copies[&argument] = value;
  SmallVector<ReturnInst*> returns;
  CloneFunctionInto(function, loop.function, copies, CloneFunctionChangeType::LocalChangesOnly, returns);

  AllocaInst* scratch = builder.CreateAlloca(ArrayType::get(builder.getInt8Ty(), loop.scratchBytes));
  copies[loop.scratch]->replaceAllUsesWith(scratch);
  copies[loop.counter]->replaceAllUsesWith(builder.getInt64(0));
  for (Value* row : loop.rows)
    rows_.emplace_back(copies[row]);
  auto* start = cast<BasicBlock>(copies[&loop.function->getEntryBlock()]);
  // The loop's guard and its back edge are the two branches to its header.
  for (BasicBlock* from : loop.counter->blocks())
    cast<BranchInst>(cast<BasicBlock>(copies[from])->getTerminator())
        ->setCondition(builder.getInt1(from == loop.counter->getIncomingBlock(0)));
  builder.CreateBr(start);
  MergeBlockIntoPredecessor(start);
}

OneStep::~OneStep() {
  function->eraseFromParent();
  giveUpIf_->eraseFromParent();
}

bool OneStep::owns(const Value* address) const {
  const Value* object = getUnderlyingObject(address, /*MaxLookup=*/0);
  return isa<AllocaInst>(object) || any_of(rows_, [&](Value* row) { return row == object; });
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
  const LoopInfo& nest = functions.getResult<LoopAnalysis>(*function);
  for (const BasicBlock& block : *function)
    scalarCost += visitsAt(nest.getLoopDepth(&block)) * block.size();

  expandAnyLane(*function);
  run(ScalarizerPass({.ScalarizeLoadStore = true}));
  if (function->getInstructionCount() > kMostInstructions)
    return false;
  run(SROAPass(SROAOptions::PreserveCFG), SimplifyCFGPass(), EarlyCSEPass(), InstCombinePass(), ADCEPass(),
      SimplifyCFGPass());
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    auto* condition = givesUp(instruction) ? dyn_cast<Constant>(instruction.getOperand(0)) : nullptr;
    if (condition && !condition->isNullValue())
      return false;
    if (condition || isa<AssumeInst>(instruction))
      instruction.eraseFromParent();
  }
  run(InvalidateAllAnalysesPass(), LowerSwitchPass(), LoopSimplifyPass(), LCSSAPass());
  return true;
}

} // namespace tensorspool::native
