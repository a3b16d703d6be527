// What tensorspool-opt adds to mlir-opt.
#pragma once

#include <llvm/Support/MemoryBuffer.h>
#include <mlir/Pass/PassManager.h>

namespace tensorspool::opt {

/// Offers the decompositions, and each step of the pipeline, as flags.
void registerPasses();

/// Respells the text of 2021 as today's, line for line. Reports text that would overflow the parser's stack,
/// and gives null.
std::unique_ptr<llvm::MemoryBuffer> prepareText(std::unique_ptr<llvm::MemoryBuffer> text);

/// The text of the module for a GraphDef, binary or text. The feeds and fetches name tensors, as in "x:0".
/// Reports a bad graph, and gives null.
std::unique_ptr<llvm::MemoryBuffer> importAsText(const llvm::MemoryBuffer& graphDef,
                                                 llvm::ArrayRef<std::string> feeds,
                                                 llvm::ArrayRef<std::string> fetches);

/// Surrounds the pipeline with what text needs. Before it, the properties of tf ops become the attributes
/// that passes read, and the ops are verified. After it, they are properties again.
void adaptToText(mlir::PassManager& pipeline);

} // namespace tensorspool::opt
