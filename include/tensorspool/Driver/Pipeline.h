// The half of the pipeline that both back ends share.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

namespace tensorspool {

void registerDialects(mlir::DialectRegistry& registry);

/// Lifts `@main` (see Dialect/Spool/SpoolDialect.td), infers its types, simplifies it, and returns it.
/// `observe` is called after each stage. Throws runtime::Error.
mlir::func::FuncOp prepare(mlir::ModuleOp module,
                           llvm::function_ref<void(llvm::StringRef stage)> observe = {});

} // namespace tensorspool
