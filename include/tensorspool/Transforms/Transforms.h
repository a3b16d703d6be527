// The steps between the importer and the back ends.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

namespace tensorspool {

/// Inlines every call into `@main`, turns `While`, `If` and `Case` into `scf` and list ops into `spool`'s,
/// and drops identities. Throws runtime::Error for recursion, and for a program that is nested too deep or
/// too large.
mlir::func::FuncOp lift(mlir::ModuleOp module);

/// The `@main` of a module that was read from text. Throws runtime::Error unless it is in lifted form.
mlir::func::FuncOp liftedMain(mlir::ModuleOp module);

#define PASS(name, description) void name(mlir::func::FuncOp function);
#include "tensorspool/Transforms/Passes.def"

/// If the function has a limit (see Analysis/Tapes.h), moves each long loop with tapes to a function of its
/// own, whose steps the runtime can repeat. Returns those, each before its caller. Comes after prepare().
llvm::SmallVector<mlir::func::FuncOp> checkpointLoops(mlir::func::FuncOp function);

enum class Backend { Native, Xla };

/// Runs the passes that come between lifting and a back end, and calls `observe` after each stage.
void prepare(mlir::func::FuncOp function, Backend backend,
             llvm::function_ref<void(llvm::StringRef stage)> observe = {});

/// Throws if the IR is invalid and TENSORSPOOL_VERIFY is set, as it is in the tests.
void verifyIfAsked(mlir::func::FuncOp function);

} // namespace tensorspool
