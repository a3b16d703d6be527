// Writes the program of one tile of rows: the ops of a span once more, with the batch axis cut to the tile.
// Ranks stay as they are, so no op needs its axes renumbered, and a shape still tells the size of the whole
// batch.
//
// For a GPU, several axes can be cut at once. Slicing along one does not change the rules for another.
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
  /// Neighbouring tiles differ along the last of the splits.
  TileProgram(llvm::ArrayRef<Split> splits, Place place);

  spool::ParallelOp region;
  /// Whether the region may fail on inputs that have no error in them.
  bool speculates = false;
  /// The value of an output of the span, given that the region has succeeded.
  mlir::Value resultFor(mlir::Value output, SizeBuilder& builder) const;

private:
  struct Axis {
    const Rows& rows;
    int64_t tileRows;
    /// Of rows and of tiles, and then the tile's own number, first row and rows.
    mlir::Value count, tiles, tile, first, size;
  };
  using AxisTest = llvm::function_ref<bool(const Rows&)>;

  /// A list is a buffer with room for all its slots. In place of its versions, loops carry a tape's length,
  /// or an array's interval of initialised slots.
  struct Slots {
    mlir::Value buffer;
    mlir::Value length;     ///< When it was made.
    mlir::Value knowsShape; ///< Whether an unset slot is zeros even if none is set.
    /// Whether an array's buffer may be longer than the array.
    bool hasSpare = false;
  };

  // TileProgram.cpp
  void cutInputs();
  void copyBlock(mlir::Block& block);
  void copy(mlir::Operation* op);
  void copyRegions(mlir::Operation* op);
  void copyPlain(mlir::Operation* op);
  void copyCheck(mlir::Operation* op);
  void copyRange(mlir::Operation* op, const Axis& axis);
  mlir::Value ensured(mlir::Value value, const runtime::Shape& shape);
  void copyShape(mlir::Operation* op);
  mlir::Value tileSizes(mlir::Operation* op, const AxisRule& rule);
  void requireFiniteScale(mlir::Operation* op, const Rows& rows);
  /// In the tile. If the operand is added to a partial sum and is none itself, only the first tile has it.
  mlir::Value operand(mlir::OpOperand& use, AxisTest joinsPartial = {});
  /// The same, for an operand that becomes that value or one of its items.
  mlir::Value operandFor(mlir::Value target, mlir::OpOperand& use);
  mlir::Type tileType(mlir::Value value);
  /// Null unless the value, or each item of a list, is cut there.
  const Axis* axisAt(mlir::Value value, int position) const;
  const Axis* axisOfFactor(mlir::Operation* op, int factor) const;
  bool hasRows(mlir::Value value) const;
  /// Of the whole batch, for a value that the tile has.
  llvm::SmallVector<mlir::Value> wholeDims(mlir::Value value);
  void require(mlir::Value condition, mlir::Operation* op);
  void requireAll(mlir::Value conditions, mlir::Operation* op);

  // TileOutputs.cpp
  void storeOutput(mlir::Value value);
  /// A new output of the region, as the tile sees it.
  mlir::Value addOutput(runtime::DType dtype, llvm::ArrayRef<mlir::Value> dims);
  /// The tile's part of a buffer, which has so many axes in front of those of the value.
  mlir::Value ownPart(mlir::Value buffer, mlir::Value value, int leading);
  /// Only in the first tile along each axis for which all have the same item.
  void storeOnce(AxisTest isShared, mlir::Value buffer, mlir::Value item, mlir::Value index = nullptr);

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
  llvm::SmallVector<mlir::Value> itemDims(const ListFamily& family, mlir::Value Axis::* rows,
                                          SizeBuilder& builder);
  /// Of a list that is about to be made, in the tile.
  mlir::Value firstLength(const ListFamily& family);
  void needSlot(const ListFamily& family, mlir::Value index);

  // TileSizes.cpp. These work out a size before the region, and give null if that cannot be done.
  mlir::Value earlyScalar(mlir::Value value);
  mlir::Value earlyEntry(mlir::Value vector, int64_t position);
  mlir::Value earlyDim(mlir::Value tensor, int axis);
  mlir::Value earlyLength(const ListFamily& family);
  mlir::Value mostSteps(mlir::scf::WhileOp loop);
  mlir::Value stepsByLimits(mlir::scf::WhileOp loop);
  mlir::Value stepsByRehearsal(mlir::scf::WhileOp loop);
  mlir::Value boundOf(const ListFamily& family);
  /// That, or on a GPU the room that the run finds.
  mlir::Value capacityOf(const ListFamily& family);

  // TileDraws.cpp
  mlir::Value draws(mlir::Operation* op);

  const Span& span_;
  Place place_;
  SizeBuilder before_, in_;
  mlir::Region body_;
  llvm::SmallVector<Axis, 2> axes_;
  mlir::Value room_;
  llvm::DenseMap<mlir::Value, mlir::Value> copies_;
  llvm::DenseMap<mlir::OpOperand*, mlir::Value> cuts_;
  llvm::DenseMap<const ListFamily*, Slots> slots_;
  llvm::DenseMap<const ListFamily*, mlir::Value> capacities_;
  llvm::SmallVector<mlir::Value> buffers_;
  /// Which of those holds an output of the span, and the length of one that is an array that has grown.
  llvm::DenseMap<mlir::Value, unsigned> outputs_, grownLengths_;
  llvm::DenseMap<mlir::Operation*, mlir::Value> mostSteps_;
};

} // namespace tensorspool
