// Our own passes over LLVM IR.
#pragma once

#include <llvm/IR/PassManager.h>
#include <llvm/Target/TargetMachine.h>

namespace tensorspool::native {

/// A call may overwrite every vector register, so even one that a loop hardly ever makes sends the loop's
/// variables to the stack. This makes such calls through functions that save the registers themselves. For
/// x86 with AVX.
void saveRegistersInRareCalls(llvm::Module& module, const llvm::TargetMachine& target,
                              llvm::FunctionAnalysisManager& analyses);

/// With AVX-512, LLVM 22 merges a truncation into a masked store. If it then finds that the mask has one
/// lane, it stores that lane untruncated, over its neighbours. This passes such masks through memory, to hide
/// them.
void hideMasksOfNarrowStores(llvm::Module& module);

} // namespace tensorspool::native
