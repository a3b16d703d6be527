#pragma once

#include "tensorspool/runtime/Program.h"

#include <llvm/IR/Module.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::native {

struct EmitOptions {
  int vectorBytes = 16;
  /// Without inline forms every op is a call of its kernel, which is what the inline forms are tested
  /// against.
  bool inlineForms = true;
};

/// Whether the op needs no kernel, at least at small static sizes.
bool hasInlineForm(mlir::Operation* op);

/// Adds a function of type runtime::Program::Entry to the module, and returns what it needs at run time.
/// Ops that have no kernel are left to the runtime::Host.
runtime::ProgramImage emit(mlir::func::FuncOp function, llvm::Module& module, llvm::StringRef symbol,
                           const EmitOptions& options);

} // namespace tensorspool::native
