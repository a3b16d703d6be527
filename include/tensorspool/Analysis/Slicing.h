#pragma once

#include "tensorspool/Analysis/Ops.h"

namespace tensorspool {

/// One step of `x[...]`, with the masks and the ellipsis of a StridedSlice spelt out.
struct SliceStep {
  enum Kind { Range, Index, NewAxis } kind = Range;
  /// Positions in the op's `begin` and `end` operands; -1 where the range is open at that end.
  int begin = -1, end = -1;
  int64_t stride = 1;
};

/// Every step but a NewAxis takes the next axis of the input. Nothing where the op is invalid.
std::optional<llvm::SmallVector<SliceStep>> sliceSteps(mlir::Operation* op, int inputRank,
                                                       llvm::ArrayRef<int64_t> strides);

} // namespace tensorspool
