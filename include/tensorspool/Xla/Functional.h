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

/// Gives an op of TensorFlow's all that an imported one has: the attributes that follow from its types, the
/// defaults of the others, and tf::kStateful. Returns the names of its results, as in "output:0"; nothing for
/// an op that TensorFlow lacks.
std::optional<std::vector<std::string>> completeAttributes(mlir::Operation* op);

} // namespace tensorspool::xla
