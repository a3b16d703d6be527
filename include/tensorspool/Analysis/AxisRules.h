// How the axes of an op's operands correspond to those of its results, as the letters of an einsum do. In
// `ij,jk->ik`, the factors i and k pass through: a slice of the operands along one gives that slice of the
// result. The factor j is reduced. An axis without a factor is mixed, as the last one of a softmax is.
//
// An op's row in Ops.def names its rule. An op without one mixes every axis, so a missing rule costs speed,
// and never a right answer.
#pragma once

#include "tensorspool/Analysis/Ops.h"

namespace tensorspool {

struct AxisRule {
  /// A factor that passes through is a number from 0, and one that is reduced a number from kReduced.
  static constexpr int kMixed = -1, kReduced = 100;
  /// One for each axis.
  using Factors = llvm::SmallVector<int, 4>;

  llvm::SmallVector<Factors, 2> operands, results;
  /// Whether the results for the slices of a reduced factor add up to the result for the whole.
  bool adds = false;
  /// An operand with a size for each axis of the result, which a slice needs changed.
  std::optional<unsigned> sizes;
  /// Whether those say how often the first operand is repeated, and are not the result's shape.
  bool sizesRepeat = false;
  /// Whether each row of the second operand starts with its own number, as an index into the first operand.
  /// For a slice along factor 0, those must count from its start.
  bool numbersRows = false;
};

/// Nothing if the op mixes every axis, or the rank of an operand or a result is unknown. Where an operand
/// may broadcast along an axis of unknown size, the rule holds only if it does not.
std::optional<AxisRule> axisRuleOf(mlir::Operation* op);

/// An element of a short vector of integers, if it is a constant or was packed from one.
std::optional<int64_t> constantEntry(mlir::Value vector, int64_t position);

} // namespace tensorspool
