// The ways from a loop to a `spool.parallel`. All need a function without casts.
#pragma once

#include "Tiling.h"

namespace tensorspool {

/// Whether the loop's steps are independent, and each can write its results straight into their place.
bool canMapSteps(mlir::scf::WhileOp loop);
/// Replaces such a loop by a region with a tile for each step.
void mapSteps(mlir::scf::WhileOp loop, const Tiling& tiling, LoopPlan& plan);
/// The same in lanes, for steps that have arrays of their own. Returns the branch that takes the loop's
/// place, or null if nothing has changed.
mlir::Operation* mapStepsWithLists(mlir::scf::WhileOp loop, const ParallelTarget& target, LoopPlan& plan);

/// Puts a region in front of the loop's span, which then runs only if the region fails. Returns the span's
/// ops. Throws an Obstacle, having changed nothing, where the loop must or should stay whole.
llvm::SmallVector<mlir::Operation*> splitRows(mlir::scf::WhileOp loop, const ParallelTarget& target,
                                              LoopPlan& plan);

/// The same, with all rows in one tile. So they may meet, as they can where a GPU's threads wait for each
/// other.
llvm::SmallVector<mlir::Operation*> makeOneTile(mlir::scf::WhileOp loop, LoopPlan& plan);

/// Drops the tests for unwritten slots where a loop in the region fills a new array from one end.
void simplifySweeps(mlir::Operation* region);

} // namespace tensorspool
