#pragma once

#include <llvm/IR/PassManager.h>
#include <llvm/Target/TargetMachine.h>

namespace tensorspool::native {

/// A call may overwrite every vector register, so even one that a loop hardly ever makes sends the loop's
/// variables to the stack. This makes such calls through functions that save the registers themselves. For
/// x86 with AVX.
void saveRegistersInRareCalls(llvm::Module& module, const llvm::TargetMachine& target,
                              llvm::FunctionAnalysisManager& analyses);

} // namespace tensorspool::native
