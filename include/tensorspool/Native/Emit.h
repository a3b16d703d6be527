#pragma once

#include "tensorspool/runtime/Program.h"

#include <llvm/IR/Module.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::native {

class Team;

struct EmitOptions {
  int vectorBytes = 16;
  /// Without inline forms every op is a call of its kernel, which is what the inline forms are tested
  /// against.
  bool inlineForms = true;
};

/// Whether the op needs no kernel, at least at small static sizes.
bool hasInlineForm(mlir::Operation* op);
/// The same in a GPU's kernel, which has a few more.
bool hasFormForTeam(mlir::Operation* op);

/// Adds a function of type runtime::Program::Entry to the module, and returns what it needs at run time.
/// Ops that have no kernel are left to the runtime::Host.
runtime::ProgramImage emit(mlir::func::FuncOp function, llvm::Module& module, llvm::StringRef symbol,
                           const EmitOptions& options);

/// Writes a `spool.parallel` into an empty function, as the code of a GPU's kernel, and returns its
/// constants. The kernel's operands are the `inputs` and then the region's outputs. The `views` are ops on
/// the inputs whose results it reads, and which need no memory. Throws Unimplemented for an op that a kernel
/// cannot do.
std::vector<runtime::Tensor> emitKernel(mlir::Operation* region, mlir::ValueRange inputs,
                                        llvm::ArrayRef<mlir::Operation*> views, llvm::Function* function,
                                        Team& team);

/// Of a `TensorListFromTensor`: whether it cannot fail, and whether a `user` reads just the rows of its
/// tensor.
bool alwaysUnstacks(mlir::Operation* unstack);
bool readsRows(mlir::Operation* user, mlir::Operation* unstack);

} // namespace tensorspool::native
