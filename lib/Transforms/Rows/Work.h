// A guess at how much some ops compute, for the cost model. The unit is a simple operation on one number.
#pragma once

#include "tensorspool/Analysis/Rows.h"
#include "tensorspool/Transforms/Parallelize.h"

namespace tensorspool {

/// In lanes, a larger value does not stay in registers.
inline constexpr int64_t kLargestVariable = 64;

/// Of all axes but one. A size that only the run knows counts as a likely one.
int64_t likelySize(const runtime::Shape& shape, std::optional<int> skipped = std::nullopt);

class Work {
public:
  /// Without `rows`, all of each op counts as the work of one row. `outermost` is the block that runs once.
  Work(const Rows* rows, mlir::Block* outermost, const ParallelTarget& target)
      : rows_(rows), outermost_(outermost), target_(target) {}

  /// Returns how often the op runs.
  double add(mlir::Operation* op);

  /// For each row, and what is the same for all rows.
  double perRow = 0, shared = 0;
  /// The parts of `perRow` on values whose last axis fills vectors by itself, and on those where it is too
  /// short to. In the rest, the rows are the last axis.
  double inWideRows = 0, inNarrowRows = 0;
  /// Instructions of scalar code for one row.
  double program = 0;
  /// Numbers for each row: in any value of a step, and in one loop variable.
  int64_t largestValue = 1, largestRow = 1;
  /// Numbers that a tile of one row carries: in one loop variable, and in all those of one loop.
  int64_t largestVariable = 1, state = 0;
  /// Bytes of the weights of large products.
  int64_t weights = 0;
  bool callsKernels = false, hasLargeProducts = false, hasDoubles = false;
  /// Whether only the run knows how many steps some loop takes.
  bool hasOpenLoops = false;

private:
  std::optional<int> axisOf(mlir::OpOperand* use, mlir::Value value) const;
  double visitsOf(mlir::Operation* op);
  void addVariables(mlir::Operation* op);
  double costOfElement(mlir::Operation* op, int64_t size) const;
  void addRowWork(mlir::OpOperand* use, mlir::Value value, double work);

  const Rows* rows_;
  mlir::Block* outermost_;
  const ParallelTarget& target_;
};

} // namespace tensorspool
