// The two ways from a loop to a `spool.parallel`. Both need a function without casts.
#pragma once

#include "tensorspool/Transforms/Parallelize.h"

namespace tensorspool {

/// Replaces a loop with independent steps by a region with a tile for each, where that pays.
bool mapSteps(mlir::scf::WhileOp loop, const ParallelTarget& target, LoopPlan& plan);

/// Puts a region in front of the loop's span, which then runs only if the region fails. Returns the span's
/// ops. Throws an Obstacle, having changed nothing, where the loop must or should stay whole.
llvm::SmallVector<mlir::Operation*> splitRows(mlir::scf::WhileOp loop, const ParallelTarget& target,
                                              LoopPlan& plan);

/// The same, with all rows in one tile. So they may meet, as they can where a GPU's threads wait for each
/// other.
llvm::SmallVector<mlir::Operation*> makeOneTile(mlir::scf::WhileOp loop, LoopPlan& plan);

} // namespace tensorspool
