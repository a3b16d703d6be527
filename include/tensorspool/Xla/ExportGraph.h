#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <string>

namespace tensorspool::xla {

/// Serializes a stateless module as a GraphDef that has only a library. `@main` gets the name given, and is
/// marked for XLA. The names of the functions made of its regions start with that name. Consumes the module,
/// and throws runtime::Error. `wholeLoops` is for a CPU: see compileLoopsWhole().
std::string exportGraph(mlir::ModuleOp module, llvm::StringRef name, bool wholeLoops = false);

} // namespace tensorspool::xla
