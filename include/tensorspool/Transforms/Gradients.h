// The steps that keep a loop's gradient within the time and memory of the loop. See their files.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

/// Makes zeros where they are read, in place of a tape of them.
void foldZeroTapes(mlir::func::FuncOp function);

/// Keeps an array without its elements, where a gradient asks only for its length or for zeros like it.
void hollowTapes(mlir::func::FuncOp function);

/// Under a limit, gathers the rows of a variable that a loop does not change from one read before the loop.
void gatherFromOneRead(mlir::func::FuncOp function);

/// If the function has a limit (see Analysis/Tapes.h), moves each long loop with tapes to a function of its
/// own, whose steps the runtime can repeat. Returns those, each before its caller. Comes after every other
/// step.
llvm::SmallVector<mlir::func::FuncOp> checkpointLoops(mlir::func::FuncOp function);

} // namespace tensorspool
