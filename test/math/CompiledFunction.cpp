#include "CompiledFunction.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/TargetSelect.h>

namespace tensorspool::native::math {

CompiledFunction::CompiledFunction(const Emitter& emit, bool isFloat, unsigned lanes, bool forHost) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto context = std::make_unique<llvm::LLVMContext>();
  auto module = std::make_unique<llvm::Module>("math", *context);
  llvm::IRBuilder<> builder(*context);
  llvm::Type* type = isFloat ? builder.getFloatTy() : builder.getDoubleTy();
  if (lanes > 1)
    type = llvm::FixedVectorType::get(type, lanes);
  llvm::Type* pointer = builder.getPtrTy();
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), {pointer, pointer, pointer}, false),
                             llvm::Function::ExternalLinkage, "apply", *module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(*context, "", function));
  llvm::Value* x = builder.CreateAlignedLoad(type, function->getArg(0), llvm::Align(4));
  llvm::Value* y = builder.CreateAlignedLoad(type, function->getArg(1), llvm::Align(4));
  builder.CreateAlignedStore(emit(builder, x, y), function->getArg(2), llvm::Align(4));
  builder.CreateRetVoid();
  if (llvm::verifyModule(*module, &llvm::errs()))
    throw std::logic_error("the emitted code is not valid");

  llvm::ExitOnError check;
  auto machine = check(llvm::orc::JITTargetMachineBuilder::detectHost());
  if (!forHost)
    machine = llvm::orc::JITTargetMachineBuilder(machine.getTargetTriple());
  std::shared_ptr jit = check(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create());
  check(jit->addIRModule({std::move(module), std::move(context)}));
  call = check(jit->lookup("apply")).toPtr<decltype(call)>();
  code = jit;
}

} // namespace tensorspool::native::math
