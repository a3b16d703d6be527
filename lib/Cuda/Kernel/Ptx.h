#pragma once

#include <llvm/IR/PassManager.h>
#include <llvm/Target/TargetMachine.h>

namespace tensorspool::cuda {

std::unique_ptr<llvm::TargetMachine> makeTarget();

/// Puts each block before those that it leads to, and each loop in one piece. Threads that have taken
/// different branches then come together again at the first block that they share.
void orderBlocks(llvm::Function& function, llvm::FunctionAnalysisManager& analyses);
/// Keeps that order.
std::string writePtx(llvm::Module& module, llvm::TargetMachine& target);

} // namespace tensorspool::cuda
