// The steps from the emitter's code to PTX.
#include "Draft.h"

#include "Ptx.h"
#include "tensorspool/runtime/cuda/Device.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/InferAlignment.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h>
#include <llvm/Transforms/Scalar/Scalarizer.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

/// The driver would take minutes over a longer kernel.
constexpr unsigned kMostInstructions = 60'000;

void verify(const Module& module) {
  std::string problems;
  if (raw_string_ostream stream(problems); verifyModule(module, &stream))
    runtime::fail(runtime::Code::Internal, "tensorspool generated an invalid kernel: ", problems);
}

/// Moves the code to a function that has the parameters which it has asked for.
void declareParameters(Kernel& kernel) {
  if (!kernel.function->getArg(0)->use_empty())
    refuse("it calls the CPU's runtime");
  LLVMContext& context = kernel.function->getContext();
  SmallVector<CallInst*> calls = kernel.all(Marker::Parameter);
  auto positionOf = [&](CallInst* call) { return kernel.parameterOf(call) - kernel.image.parameters.data(); };
  SmallVector<Type*> types(kernel.image.parameters.size(), Type::getInt64Ty(context));
  for (CallInst* call : calls)
    types[positionOf(call)] = call->getType();
  auto* function = Function::Create(FunctionType::get(Type::getVoidTy(context), types, false),
                                    GlobalValue::ExternalLinkage, "kernel", kernel.function->getParent());
  function->splice(function->end(), kernel.function);
  std::exchange(kernel.function, function)->eraseFromParent();
  for (CallInst* call : calls) {
    call->replaceAllUsesWith(function->getArg(positionOf(call)));
    call->eraseFromParent();
  }

  function->setCallingConv(CallingConv::PTX_Kernel);
  function->setConvergent();
  function->setDoesNotThrow();
  function->addFnAttr("nvvm.maxntid", std::to_string(kernel.image.blockSize));
  for (auto [argument, parameter] : zip(function->args(), kernel.image.parameters)) {
    bool isOperand = parameter.kind == Parameter::Address;
    bool isInput =
        parameter.kind == Parameter::Constant || (isOperand && !kernel.operands[parameter.index].isWritten);
    if (!argument.getType()->isPointerTy())
      continue;
    argument.addAttr(Attribute::getWithAlignment(context, Align(runtime::cuda::kOperandAlignment)));
    // LLVM would move the accesses to any other such memory across barriers.
    if (isInput || (kernel.isOneThread() && (isOperand || parameter.kind == Parameter::Workspace)))
      argument.addAttr(Attribute::NoAlias);
    if (isInput)
      argument.addAttr(Attribute::ReadOnly);
  }
}

/// They have kept LLVM's passes from merging two roundings, and mean nothing to PTX.
void removeFences(Function& function) {
  for (Instruction& instruction : make_early_inc_range(instructions(function)))
    if (auto* call = dyn_cast<IntrinsicInst>(&instruction);
        call && call->getIntrinsicID() == Intrinsic::arithmetic_fence) {
      call->replaceAllUsesWith(call->getArgOperand(0));
      call->eraseFromParent();
    }
}

} // namespace

struct Draft::Passes {
  Passes() {
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(callGraph);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, callGraph, modules);
  }

  /// Our own steps keep no analysis up to date.
  FunctionAnalysisManager& fresh() {
    functions.clear();
    return functions;
  }
  template <class... Each>
  void run(Function& function, Each... each) {
    FunctionPassManager passes;
    (passes.addPass(std::move(each)), ...);
    passes.run(function, fresh());
  }

  std::unique_ptr<TargetMachine> target = makeTarget();
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassBuilder builder{target.get()};
};

Draft::Draft(int teamSize, std::vector<Kernel::Operand> operands,
             function_ref<std::vector<runtime::Tensor>(Kernel&)> emit)
    : module_("kernel", context_), passes_(std::make_unique<Passes>()),
      kernel_(std::make_unique<Kernel>(module_, teamSize, std::move(operands))) {
  module_.setTargetTriple(passes_->target->getTargetTriple());
  module_.setDataLayout(passes_->target->createDataLayout());
  Kernel& kernel = *kernel_;
  kernel.image.constants = emit(kernel);
  cutFailures(kernel);
  verify(module_);
  // None of these moves code into a section or out of one.
  passes_->run(*kernel.function, PromotePass(), ScalarizeMaskedMemIntrinPass(),
               ScalarizerPass({.ScalarizeLoadStore = true}), EarlyCSEPass(), ADCEPass());
  if (kernel.function->getInstructionCount() > kMostInstructions)
    refuse("its code is too long");
  measureGrid(kernel, passes_->fresh());
  placeStopChecks(kernel, passes_->fresh());
  passes_->run(*kernel.function, EarlyCSEPass());
  placeMemory(kernel, passes_->fresh());
  lowerBarriers(kernel);
  replaceLibm(*kernel.function);
  passes_->fresh();
  askForSizes(kernel);
  declareParameters(kernel);
}

Draft::~Draft() = default;

KernelImage Draft::finish(const std::string& name, const Cache& cache) {
  Function& function = *kernel_->function;
  function.setName(kernel_->image.name = name);
  for (Function& each : module_) {
    // As on the CPU. A GPU cannot do the same for float64.
    each.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
    each.addFnAttr("no-builtins");
  }
  // Later steps go by what each parameter is and by its size, which the code does not show.
  std::string identity = (passes_->target->getTargetCPU() + passes_->target->getTargetFeatureString()).str();
  for (const Parameter& parameter : kernel_->image.parameters)
    identity += formatv(" {0} {1} {2}", static_cast<int>(parameter.kind), parameter.index,
                        kernel_->inputBytes(parameter));
  identity += " " + std::to_string(kernel_->image.teamSize);

  kernel_->image.ptx = cache(module_, identity, [&] {
    verify(module_);
    passes_->run(function, PromotePass(), LoopSimplifyPass());
    markShortLoops(function, passes_->fresh());
    for (Function& each : module_)
      if (!each.isDeclaration())
        passes_->run(each,
                     passes_->builder.buildFunctionSimplificationPipeline(OptimizationLevel::O2,
                                                                          ThinOrFullLTOPhase::None),
                     LoopSimplifyPass());
    keepWeightsInRegisters(*kernel_, passes_->fresh());
    readAhead(*kernel_, passes_->fresh());
    indexBySelecting(function);
    passes_->run(function, InstCombinePass(), SROAPass(SROAOptions::PreserveCFG), InstCombinePass(),
                 EarlyCSEPass(), ADCEPass(), InferAlignmentPass());
    removeFences(function);
    orderBlocks(function, passes_->fresh());
    return writePtx(module_, *passes_->target);
  });
  return std::move(kernel_->image);
}

} // namespace tensorspool::cuda
