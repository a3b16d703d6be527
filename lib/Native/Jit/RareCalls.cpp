#include "Passes.h"

#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace tensorspool::native {

using namespace llvm;

namespace {

/// A block is rare if a loop around it takes this many steps for each visit.
constexpr uint64_t kRarity = 50;
constexpr StringLiteral kSavesAll = "no_caller_saved_registers";

bool leavesTheCode(const CallInst& call) {
  return !call.getCalledFunction()->isIntrinsic() ||
         is_contained({Intrinsic::sin, Intrinsic::cos}, call.getIntrinsicID());
}

SmallVector<CallInst*> rareCallsIn(Function& function, FunctionAnalysisManager& analyses) {
  const LoopInfo& loops = analyses.getResult<LoopAnalysis>(function);
  const BlockFrequencyInfo& visits = analyses.getResult<BlockFrequencyAnalysis>(function);
  SmallVector<CallInst*> calls;
  for (BasicBlock& block : function) {
    const Loop* loop = loops.getLoopFor(&block);
    while (loop && visits.getBlockFreq(loop->getHeader()).getFrequency() / kRarity <=
                       visits.getBlockFreq(&block).getFrequency())
      loop = loop->getParentLoop();
    for (Instruction& instruction : block)
      if (auto* call = dyn_cast<CallInst>(&instruction); loop && call && leavesTheCode(*call))
        calls.push_back(call);
  }
  return calls;
}

/// The arguments, and then the result if there is one.
StructType* recordFor(FunctionType* type) {
  SmallVector<Type*> fields(type->params());
  if (!type->getReturnType()->isVoidTy())
    fields.push_back(type->getReturnType());
  return StructType::get(type->getContext(), fields);
}

/// It takes a record, because LLVM does not save a register that passes a value, nor all that overlap it.
Function* saverFor(Function* callee, const TargetMachine& target) {
  IRBuilder builder(callee->getContext());
  Function* saver = Function::Create(FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false),
                                     GlobalValue::PrivateLinkage, "", callee->getParent());
  saver->setDoesNotThrow();
  saver->addFnAttr(kSavesAll);
  // LLVM would clear the vectors' upper halves on the way out, just after restoring them.
  saver->addFnAttr("target-features", (target.getTargetFeatureString() + ",-vzeroupper").str());
  builder.SetInsertPoint(BasicBlock::Create(callee->getContext(), "", saver));
  builder.CreateIntrinsic(Intrinsic::x86_avx_vzeroupper, {});
  auto field = [&](unsigned index) {
    return builder.CreateStructGEP(recordFor(callee->getFunctionType()), saver->getArg(0), index);
  };
  SmallVector<Value*> arguments;
  for (Type* type : callee->getFunctionType()->params())
    arguments.push_back(builder.CreateLoad(type, field(arguments.size())));
  if (Value* result = builder.CreateCall(callee, arguments); !result->getType()->isVoidTy())
    builder.CreateStore(result, field(arguments.size()));
  builder.CreateRetVoid();
  return saver;
}

void redirect(CallInst* call, Function* saver) {
  StructType* type = recordFor(call->getFunctionType());
  Value* record = IRBuilder(&call->getFunction()->front().front()).CreateAlloca(type);
  IRBuilder builder(call);
  for (auto [index, argument] : enumerate(call->args()))
    builder.CreateStore(argument, builder.CreateStructGEP(type, record, index));
  builder.CreateCall(saver, record)->addFnAttr(Attribute::get(call->getContext(), kSavesAll));
  if (!call->use_empty())
    call->replaceAllUsesWith(
        builder.CreateLoad(call->getType(), builder.CreateStructGEP(type, record, call->arg_size())));
  call->eraseFromParent();
}

} // namespace

void saveRegistersInRareCalls(Module& module, const TargetMachine& target,
                              FunctionAnalysisManager& analyses) {
  SmallVector<CallInst*> calls;
  for (Function& function : module)
    if (!function.isDeclaration())
      calls.append(rareCallsIn(function, analyses));
  DenseMap<Function*, Function*> savers;
  for (CallInst* call : calls) {
    Function*& saver = savers[call->getCalledFunction()];
    saver = saver ? saver : saverFor(call->getCalledFunction(), target);
    redirect(call, saver);
  }
}

} // namespace tensorspool::native
