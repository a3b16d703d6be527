// The cost model: whether to split a loop, and into tiles of which shape. It looks at the program and its
// shapes alone, never at the number of threads, which so changes no result.
#pragma once

#include "tensorspool/Analysis/Rows.h"
#include "tensorspool/Transforms/Parallelize.h"

namespace tensorspool {

struct Tiling {
  int64_t rows = 1;   ///< Of a tile. The last may have fewer.
  int64_t lanes = 0;  ///< How many tiles run side by side in vectors, if any.
  int64_t cycles = 0; ///< A guess at a tile's time; 0 if there is none.
};

/// An axis, and how it is cut.
struct Split {
  const Rows* rows;
  Tiling tiling;
};

/// Throws an Obstacle where the loop is faster whole.
Tiling tilingFor(const Rows& rows, const ParallelTarget& target);

/// A row for each thread, or for each group of threads.
Tiling tilingOnGpu(const Rows& rows);

/// That split, and others that spread the loop over more threads of a GPU, from the outermost axis inwards.
llvm::SmallVector<Split, 2> withFurtherAxes(Split first, llvm::ArrayRef<Split> others,
                                            mlir::scf::WhileOp loop, const ParallelTarget& target);

/// For a loop with independent steps, each of which is a tile. Nothing where it is faster as it is.
std::optional<Tiling> tilingOfSteps(mlir::scf::WhileOp loop, const ParallelTarget& target,
                                    bool listsAreBuffers = false);

/// Whether each step makes a short array, whose calls of the runtime would take much of its time.
bool makesShortArrays(mlir::scf::WhileOp loop);

/// How many of an op's random numbers one block of the generator gives.
int64_t drawsPerBlock(mlir::Operation* draws);

} // namespace tensorspool
