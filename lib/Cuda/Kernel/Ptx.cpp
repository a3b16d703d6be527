#include "Ptx.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

/// The driver compiles this for any later GPU. CUDA 11.0 was the first to take it.
constexpr StringLiteral kTriple = "nvptx64-nvidia-cuda", kOldestGpu = "sm_70", kPtxVersion = "+ptx70";

void append(const Loop* loop, ArrayRef<BasicBlock*> sorted, const LoopInfo& loops,
            SmallVector<BasicBlock*>& order) {
  for (BasicBlock* block : sorted)
    if (const Loop* own = loops.getLoopFor(block); own == loop)
      order.push_back(block);
    else if (own && own->getParentLoop() == loop && own->getHeader() == block)
      append(own, sorted, loops, order);
}

} // namespace

std::unique_ptr<TargetMachine> makeTarget() {
  static const Target* const target = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string problem;
    return TargetRegistry::lookupTarget(Triple(kTriple), problem);
  }();
  // By default each product and each sum is rounded, and is marked so that the driver leaves it alone.
  return std::unique_ptr<TargetMachine>(target->createTargetMachine(Triple(kTriple), kOldestGpu, kPtxVersion,
                                                                    {}, {}, {}, CodeGenOptLevel::Default));
}

void orderBlocks(Function& function, FunctionAnalysisManager& analyses) {
  SmallVector<BasicBlock*> order;
  append(nullptr, to_vector(ReversePostOrderTraversal(&function)), analyses.getResult<LoopAnalysis>(function),
         order);
  for (auto [earlier, later] : zip(order, drop_begin(order)))
    later->moveAfter(earlier);
}

std::string writePtx(Module& module, TargetMachine& target) {
  SmallString<0> ptx;
  raw_svector_ostream stream(ptx);
  {
    // As TargetMachine::addPassesToEmitFile() does, which cannot leave a pass out.
    legacy::PassManager passes;
    auto* machineCode = new MachineModuleInfoWrapperPass(&target);
    TargetPassConfig* steps = target.createPassConfig(passes);
    steps->setDisableVerify(true);
    steps->disablePass(&MachineBlockPlacementID);
    passes.add(steps);
    passes.add(machineCode);
    steps->addISelPasses();
    steps->addMachinePasses();
    steps->setInitialized();
    target.addAsmPrinter(passes, stream, nullptr, CodeGenFileType::AssemblyFile,
                         machineCode->getMMI().getContext());
    passes.run(module);
  }
  return std::string(ptx);
}

} // namespace tensorspool::cuda
