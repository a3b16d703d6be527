// Brings a module back to what a GraphDef can say.
#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tensorspool::xla {

/// Turns the regions of lifted control flow, and of `WhileRegion`, `IfRegion` and `CaseRegion`, into
/// functions whose names start with the prefix.
void outlineRegions(mlir::ModuleOp module, llvm::StringRef prefix);

/// On a CPU, XLA dispatches the ops of a loop one by one, unless the loop is tiny. This asks it to make one
/// kernel of each outlined loop that has only small, plain ops.
void compileLoopsWhole(mlir::ModuleOp module, llvm::StringRef prefix);

} // namespace tensorspool::xla
