#include "tensorspool/Native/Machine.h"

#include "Passes.h"
#include "tensorspool/runtime/CpuFeatures.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/SubtargetFeature.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/LoopRotation.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

namespace tensorspool::native {

using namespace llvm;

namespace {

/// Past this many instructions, LLVM's better passes and register allocator take far more than linear time.
constexpr unsigned kLargestOptimised = 40'000;

bool isHuge(const Module& module) { return module.getInstructionCount() > kLargestOptimised; }

/// The extensions of x86-64 that a library could not check for. Many are of no use to generated code, and are
/// hidden by virtual machines.
std::vector<StringRef> unusableFeatures(const MCSubtargetInfo& info) {
  static constexpr StringRef kAll[] = {
#define X86_FEATURE(ENUM, NAME) NAME,
#include <llvm/TargetParser/X86TargetParser.def>
  };
  std::vector<std::string_view> usable = runtime::usableCpuFeatures();
  append_values(usable, "64bit", "cmov", "cx8", "evex512", "fxsr", "mmx", "sse", "sse2", "vzeroupper", "x87");
  std::vector<StringRef> names;
  for (const SubtargetFeatureKV& feature : info.getAllProcessorFeatures())
    if (is_contained(kAll, feature.Key) && !is_contained(usable, feature.Key))
      names.emplace_back(feature.Key);
  return names;
}

bool registerTargets() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  return !InitializeNativeTarget() && !InitializeNativeTargetAsmPrinter();
}

} // namespace

Machine::Machine(const std::string& cpuName, const std::string& targetName) {
  [[maybe_unused]] static const bool ready = registerTargets();
  // Sinking leaves loads behind at each check, and their values then wait on the stack.
  [[maybe_unused]] static const bool sinksNothing =
      cl::getRegisteredOptions()["instcombine-code-sinking"]->addOccurrence(0, "", "false") ||
      cl::getRegisteredOptions()["disable-machine-sink"]->addOccurrence(0, "", "true");
  Triple triple(targetName.empty() ? sys::getProcessTriple() : Triple::normalize(targetName));
  std::string cpu = !cpuName.empty() || targetName.empty() ? cpuName : triple.isX86() ? "x86-64" : "generic";
  std::string problem;
  const Target* target = TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    runtime::fail(runtime::Code::Unimplemented, problem);
  // LLVM ends the process on a CPU that it does not know, or that lacks 64 bits.
  if (!cpu.empty()) {
    std::unique_ptr<MCSubtargetInfo> info(target->createMCSubtargetInfo(triple, "", ""));
    runtime::require(info->isCPUStringValid(cpu), "'", cpu, "' is not a CPU that LLVM knows for ",
                     triple.str());
    info.reset(target->createMCSubtargetInfo(triple, cpu, ""));
    runtime::require(!triple.isX86() || info->checkFeatures("+64bit"), "'", cpu, "' is not a 64-bit CPU");
  }
  std::vector<std::string> features;
  if (cpu.empty())
    for (const auto& feature : sys::getHostCPUFeatures())
      features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  if (triple.isX86())
    for (StringRef name :
         unusableFeatures(*std::unique_ptr<MCSubtargetInfo>(target->createMCSubtargetInfo(triple, "", ""))))
      features.push_back("-" + name.str());
  target_.reset(target->createTargetMachine(triple, cpu.empty() ? sys::getHostCPUName() : StringRef(cpu),
                                            join(features, ","), {}, Reloc::PIC_, CodeModel::Small,
                                            CodeGenOptLevel::Default));
}

int Machine::vectorBytes() const {
  if (!target_->getTargetTriple().isX86())
    return 16;
  const MCSubtargetInfo* info = target_->getMCSubtargetInfo();
  return info->checkFeatures("+avx512f,+avx512vl,+avx512bw") ? 64 : info->checkFeatures("+avx2") ? 32 : 16;
}

int Machine::vectorRegisters() const {
  return target_->getTargetTriple().isX86() && vectorBytes() < 64 ? 16 : 32;
}

std::vector<std::string> Machine::features() const {
  std::vector<std::string> names;
  if (target_->getTargetTriple().isX86())
    for (std::string_view name : runtime::usableCpuFeatures())
      if (target_->getMCSubtargetInfo()->checkFeatures("+" + std::string(name)))
        names.emplace_back(name);
  return names;
}

std::string Machine::description() const {
  return (target_->getTargetTriple().str() + " " + target_->getTargetCPU() + " " +
          target_->getTargetFeatureString())
      .str();
}

void Machine::prepare(Module& module) const {
  module.setTargetTriple(target_->getTargetTriple());
  module.setDataLayout(target_->createDataLayout());
}

void Machine::optimize(Module& module) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassBuilder builder(target_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);

  // The code arrives fused and in vectors, so a short pipeline does, and the first call waits for it.
  auto run = [&](auto... each) {
    FunctionPassManager passes;
    (passes.addPass(std::move(each)), ...);
    for (Function& function : module)
      if (!function.isDeclaration())
        passes.run(function, functions);
  };
  run(PromotePass(), EarlyCSEPass(), ADCEPass());
  if (isHuge(module))
    return target_->setOptLevel(CodeGenOptLevel::None);
  LoopPassManager perLoop;
  perLoop.addPass(LoopRotatePass());
  perLoop.addPass(LICMPass(LICMOptions()));
  run(SimplifyCFGPass(), InstCombinePass(),
      createFunctionToLoopPassAdaptor(std::move(perLoop), /*UseMemorySSA=*/true), ADCEPass(),
      SimplifyCFGPass());
  if (vectorBytes() > 16)
    saveRegistersInRareCalls(module, *target_, functions);
}

std::string Machine::assemble(Module& module) {
  if (target_->getTargetTriple().isX86() && target_->getMCSubtargetInfo()->checkFeatures("+avx512f"))
    hideMasksOfNarrowStores(module);
  SmallString<0> object;
  raw_svector_ostream stream(object);
  legacy::PassManager passes;
  if (target_->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::ObjectFile))
    runtime::fail(runtime::Code::Unimplemented, "LLVM cannot write objects for ", description());
  passes.run(module);
  return std::string(object);
}

} // namespace tensorspool::native
