#pragma once

#include "tensorspool/Cuda/Offload.h"
#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Transforms/Parallelize.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

/// Fills in what a prepared function does with its arguments, its arrays, and ops that have no kernel.
void describe(mlir::func::FuncOp function, CompileReport& report);

/// After the back end has had its say.
void describe(llvm::ArrayRef<LoopPlan> plans, CompileReport& report);
void describe(const cuda::Offloaded& offloaded, CompileReport& report);

} // namespace tensorspool
