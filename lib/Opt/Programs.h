// The tool's passes that take a module as a whole program. They throw runtime::Error.
#pragma once

#include "tensorspool/runtime/Error.h"

#include <mlir/IR/BuiltinOps.h>

namespace tensorspool::opt {

/// Where in the module the op is that one of these functions failed on.
mlir::Location locationOf(mlir::ModuleOp module, const runtime::Origin& origin);

/// Compiles and runs a `@main` without arguments, and replaces the module by one that returns the results.
void evaluate(mlir::ModuleOp module);

/// The XLA back end's rewrite, for arguments of static shapes. `capacity` is the guess for lists whose length
/// cannot be bounded.
void bufferizeCollections(mlir::ModuleOp module, std::optional<int64_t> capacity);

} // namespace tensorspool::opt
