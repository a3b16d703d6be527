#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

/// Whether checkpointLongLoops() would find any.
bool hasLongTapes(mlir::func::FuncOp function);

/// checkpointLoops() for a function without a limit. Fresh memory costs more than running steps again, so it
/// takes the loops whose tapes may be very long, and leaves the limit to the runtime.
llvm::SmallVector<mlir::func::FuncOp> checkpointLongLoops(mlir::func::FuncOp function);

} // namespace tensorspool
