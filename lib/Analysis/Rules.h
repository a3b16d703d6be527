// A rule gives the facts of an op's results from those of its operands. It speaks only of runs in which the
// op succeeds, so it need not check the operands, and says nothing where it cannot tell.
#pragma once

#include "tensorspool/Analysis/Facts.h"

namespace tensorspool {

struct Inference {
  /// Operands that the op lacks are unknown.
  const Fact& in(size_t index) const;
  const runtime::Shape& shape(size_t index) const { return in(index).shape; }
  std::optional<Integers> integers(size_t index) const { return in(index).allIntegers(); }
  /// The value of an operand with one element.
  std::optional<int64_t> integer(size_t index) const;
  /// The same, as an axis of a tensor of that rank.
  std::optional<int> axis(size_t index, int rank) const;
  /// The partial shape that an integer vector holds.
  runtime::Shape shapeIn(size_t index) const;
  void give(const runtime::Shape& shape) { out[0] = Fact::ofShape(shape); }

  mlir::Operation* op;
  llvm::SmallVector<const Fact*> operands;
  llvm::SmallVector<Fact, 1> out;
};

using Rule = void (*)(Inference&);
using Rules = llvm::StringMap<Rule>;

void addMathRules(Rules& rules);
void addImageRules(Rules& rules);
void addLayoutRules(Rules& rules);
void addListRules(Rules& rules);
/// Null unless a trait of the op says what its result is like.
Rule ruleByTraits(mlir::Operation* op);
/// AddN and ZerosLike, on lists and optionals.
void inferVariantSum(Inference& at);

runtime::Shape unknownDims(int rank);
runtime::Shape broadcastShapes(const runtime::Shape& a, const runtime::Shape& b);
/// What is known of a tensor that has both shapes.
runtime::Shape refined(const runtime::Shape& a, const runtime::Shape& b);
/// The dimensions of one shape and then of the other.
runtime::Shape joined(const runtime::Shape& a, const runtime::Shape& b);

} // namespace tensorspool
