// Writes the program of one tile of rows: the ops of a span once more, with the batch axis cut to the tile.
// Ranks stay as they are, so no op needs its axes renumbered, and a shape still tells the size of the whole
// batch.
//
// Whatever the analysis assumed becomes a `spool.require`. So does each error of an op that is replaced here.
#pragma once

#include "SizeBuilder.h"
#include "Tiling.h"

namespace tensorspool {

struct AxisRule;

class TileProgram {
public:
  /// Makes the region, and what it needs, in front of the span's last op. Throws an Obstacle if it cannot,
  /// and leaves the caller to erase what it has made.
  TileProgram(const Rows& rows, const Tiling& tiling);

  spool::ParallelOp region;
  /// Whether the region may fail on inputs that have no error in them.
  bool speculates = false;
  /// The value of an output of the span, given that the region has succeeded.
  mlir::Value resultFor(mlir::Value output, SizeBuilder& builder) const;

private:
  /// A list is a buffer with room for all its slots. In place of its versions, loops carry a tape's length,
  /// or an array's interval of initialised slots.
  struct Slots {
    mlir::Value buffer;
    mlir::Value length;     ///< When it was made.
    mlir::Value knowsShape; ///< Whether an unset slot is zeros even if none is set.
  };

  // TileProgram.cpp
  void copyBlock(mlir::Block& block);
  void copy(mlir::Operation* op);
  void copyRegions(mlir::Operation* op);
  void copyPlain(mlir::Operation* op);
  void copyCheck(mlir::Operation* op);
  void copyRange(mlir::Operation* op);
  mlir::Value ensured(mlir::Value value, const runtime::Shape& shape);
  void copyShape(mlir::Operation* op);
  mlir::Value tileSizes(mlir::Operation* op, const AxisRule& rule, int axis);
  void requireFiniteScale(mlir::Operation* op);
  void storeOutput(mlir::Value value);
  /// A new output of the region, as the tile sees it.
  mlir::Value addOutput(runtime::DType dtype, llvm::ArrayRef<mlir::Value> dims);
  void storeOnce(mlir::Value value, llvm::ArrayRef<mlir::Value> dims);
  /// In the tile. If the operand is added to a partial sum and is none itself, only the first tile has it.
  mlir::Value operand(mlir::OpOperand& use, bool joinsPartial = false);
  mlir::Type tileType(mlir::Value value);
  /// Of the whole batch, for a value that the tile has.
  llvm::SmallVector<mlir::Value> wholeDims(mlir::Value value);
  void require(mlir::Value condition, mlir::Operation* op);
  void requireAll(mlir::Value conditions, mlir::Operation* op);

  // TileLists.cpp
  void copyListOp(mlir::Operation* op);
  void makeList(mlir::Operation* op, const ListFamily& family);
  mlir::Value stacked(mlir::Operation* op, const ListFamily& family);
  Slots slotsOf(const ListFamily& family);
  mlir::Value lengthOf(mlir::Value list);
  /// Checks an `element_shape`, and returns whether it leaves no size open.
  mlir::Value checkItemShape(mlir::OpOperand& shape, const ListFamily& family);
  /// Reading an unset slot is an error, unless the list or the op tells the shape of its zeros.
  mlir::Value hasZeros(mlir::Value list);
  void requireZeros(mlir::OpOperand& shape, const ListFamily& family);
  llvm::SmallVector<mlir::Value> itemDims(const ListFamily& family, mlir::Value rows, SizeBuilder& builder);

  // TileSizes.cpp. These work out a size before the region, and give null if that cannot be done.
  mlir::Value earlyScalar(mlir::Value value);
  mlir::Value earlyEntry(mlir::Value vector, int64_t position);
  mlir::Value earlyDim(mlir::Value tensor, int axis);
  mlir::Value earlyLength(const ListFamily& family);
  mlir::Value mostSteps(mlir::scf::WhileOp loop);
  mlir::Value stepsByLimits(mlir::scf::WhileOp loop);
  mlir::Value stepsByRehearsal(mlir::scf::WhileOp loop);
  mlir::Value capacityOf(const ListFamily& family);

  // TileDraws.cpp
  mlir::Value draws(mlir::Operation* op, int axis);

  const Rows& rows_;
  const Span& span_;
  Tiling tiling_;
  SizeBuilder before_, in_;
  mlir::Region body_;
  /// Of rows and of tiles, and then the tile's own number, first row and rows.
  mlir::Value count_, tiles_, tile_, first_, size_;
  llvm::DenseMap<mlir::Value, mlir::Value> copies_;
  llvm::DenseMap<std::pair<mlir::Value, int>, mlir::Value> cuts_;
  llvm::DenseMap<const ListFamily*, Slots> slots_;
  llvm::SmallVector<mlir::Value> buffers_;
  /// Which of those holds an output of the span, and the length of one that is an array that has grown.
  llvm::DenseMap<mlir::Value, unsigned> outputs_, grownLengths_;
  llvm::DenseMap<mlir::Operation*, mlir::Value> mostSteps_;
};

} // namespace tensorspool
