// Runs the tiles of a parallel region side by side, one in each lane of a vector.
//
// This works on the scalar code of a tile, so it covers every inline form. Branches and inner loops become
// masks where the tiles differ. Whatever calls the runtime, such as an error, makes the lanes give up.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace tensorspool::native {

struct ScalarTile {
  /// Of the frame, a record of values from around the region, and the tile's number as an i32.
  llvm::Function* function;
  /// The addresses of the buffers in which each tile has its own part.
  llvm::SmallVector<llvm::Value*> outputs;
};

/// For a ScalarTile: a block of the memory that each tile has to itself, too large for the stack. The offset
/// must be the same for all tiles.
llvm::Value* privateMemoryAt(llvm::IRBuilderBase& builder, llvm::Value* offset);

/// Replaces the tile's function by one of (frame, record, first tile, end), which returns the first tile that
/// it has not done. `end` must be at least `lanes`, for it may repeat earlier tiles to fill a vector. The
/// frame must have private memory for that many tiles. Null if the tile calls the runtime on a likely path.
llvm::Function* tilesInLanes(const ScalarTile& tile, int lanes);

} // namespace tensorspool::native
