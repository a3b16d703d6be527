#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <string>

namespace tensorspool::xla {

/// Serializes a stateless module as a GraphDef that has only a library. `@main` gets the name given, and is
/// marked for XLA. The names of the functions made of its regions start with that name. Consumes the module,
/// and throws runtime::Error. `wholeLoops` is for a CPU: see compileLoopsWhole().
std::string exportGraph(mlir::ModuleOp module, llvm::StringRef name, bool wholeLoops = false);

/// Turns the regions of lifted control flow, and of `WhileRegion`, `IfRegion` and `CaseRegion`, into
/// functions whose names start with the prefix.
void outlineRegions(mlir::ModuleOp module, llvm::StringRef prefix);

/// On a CPU, XLA dispatches the ops of a loop one by one, unless the loop is tiny. This asks it to make one
/// kernel of each outlined loop that has only small, plain ops.
void compileLoopsWhole(mlir::ModuleOp module, llvm::StringRef prefix);

} // namespace tensorspool::xla
