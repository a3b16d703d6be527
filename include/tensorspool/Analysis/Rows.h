// Which axis of each value in a loop's span runs over rows that never meet. `tensorspool-opt
// -spool-report-rows` prints it.
//
// From one axis of one loop variable, the analysis follows the axis rules forwards and backwards, through
// loops, branches and lists. Each value then is one of three things:
//
//     rows      one of its axes runs over the rows, and a tile computes its own slice
//     partial   a sum over rows that no row reads back; a tile computes its own term
//     shared    the same in every tile
//
// An exit test over all rows is allowed where a tile may stop once its own rows have finished.
#pragma once

#include "tensorspool/Analysis/Span.h"

namespace tensorspool {

struct Rows {
  /// One row, in which every value is shared.
  static Rows asOne(const Span& span, mlir::Value seed);

  /// Of a list, the axis is that of its items.
  std::optional<int> axisOf(mlir::Value value) const;
  /// The axis along which a tile takes its slice of a constant or of an input of the span.
  std::optional<int> axisOf(mlir::OpOperand& use) const;
  std::optional<int> factorOf(mlir::Operation* op) const;
  bool isPartial(mlir::Value value) const { return partial.contains(representativeOf(value)); }
  /// All versions of a list count as its first.
  mlir::Value representativeOf(mlir::Value value) const;

  const Span* span;
  /// -1 where only the run knows. Each axis of unknown size is assumed to be this long, which a tile checks.
  int64_t count = -1;
  /// The loop variable that the analysis started from.
  mlir::Value seed;
  llvm::DenseMap<mlir::Value, int> axes;
  llvm::MapVector<mlir::OpOperand*, int> cuts;
  /// The factor of each op's AxisRule that is the rows.
  llvm::DenseMap<mlir::Operation*, int> factors;
  llvm::DenseSet<mlir::Value> partial;
  /// The loops that each tile leaves by itself.
  llvm::SetVector<mlir::Operation*> ownExits;
  /// Their counters that are needed afterwards. Each is the largest of all tiles'.
  llvm::DenseSet<mlir::Value> longest;
};

/// Each independent axis of the loop's variables, the longest first. If there is none, throws the obstacle of
/// the likeliest.
llvm::SmallVector<Rows, 2> findRows(mlir::scf::WhileOp loop, const Span& span);

/// Of a loop's variable whose first value has a size that only the run knows, as the zeros of a variable's
/// gradient do, the shape that the steps give it. A tile checks that it starts so too. Of any other value,
/// its own.
runtime::Shape settledShape(mlir::Value value);

/// The operands that an op's result is linear in, when the others stay the same.
llvm::SmallVector<mlir::OpOperand*> linearOperands(mlir::Operation* op, const Rows& rows);

} // namespace tensorspool
