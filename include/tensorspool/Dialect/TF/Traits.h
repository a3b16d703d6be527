// What is true of an op wherever it stands. lib/Dialect/TF/Ops.def has a row for each, and passes ask for its
// columns: `is(op, Trait::Cheap)`, `is(op, Family::List)`, or where one op is meant, `is(op, Op::Reshape)`.
#pragma once

#include <llvm/ADT/BitmaskEnum.h>
#include <mlir/IR/Operation.h>

namespace tensorspool {

/// The versions of an op are one `Op`.
enum class Op {
  Unknown,
#include "tensorspool/Dialect/TF/OpNames.inc"
};

/// In an Elementwise op, each element of the result depends on the same one of the broadcast operands. An
/// Array op works on a mutable array or stack of TensorFlow 1, and a Callback runs Python.
// clang-format off
enum class Family {
  Unknown, Control, List, Array, Optional, Variable, Elementwise, Math, Reduction, Product, Matrix, Network,
  Layout, Indexing, Search, Random, Sparse, String, Image, Table, Effect, Dataset, Callback, Marker,
};
// clang-format on

LLVM_ENABLE_BITMASK_ENUMS_IN_NAMESPACE();
enum class Trait : uint32_t {
  None = 0,
  Forwards = 1 << 0,        ///< Result i is operand i.
  HasRegions = 1 << 1,      ///< Control flow as TensorFlow's own MLIR writes it.
  OnlyReads = 1 << 2,       ///< Has a state, yet need not run if its results are unused.
  NeverFails = 1 << 3,      ///< Whatever its operands are.
  FailsByShape = 1 << 4,    ///< Only by the shapes of its operands and the values of its size operands.
  FailsOnIntegers = 1 << 5, ///< By their values, as a division by zero does.
  Bookkeeping = 1 << 6,     ///< Only carries values about, so its errors are not worth keeping it for.
  ReadsOnlyShape = 1 << 7,  ///< Of its operand.
  IgnoresItems = 1 << 8,    ///< Of its list or optional.
  MakesCollection = 1 << 9, ///< A new list, array or stack.
  UpdatesFirst = 1 << 10,   ///< Gives a changed first operand, in place if it holds the only reference.
  Stores = 1 << 11,         ///< Puts its last operand into a list or an optional.
  Loads = 1 << 12,          ///< Takes its last result out of one.
  ReadsSlots = 1 << 13,     ///< Of an array or a stack.
  WritesSlots = 1 << 14,    ///< Likewise.
  Indexes = 1 << 15,        ///< Picks the part of its first operand that the second says.
  Moves = 1 << 16,          ///< Rearranges elements by a rule that does not look at them.
  Cheap = 1 << 17,          ///< An instruction or so for each element, and no element can make it fail.
  Logic = 1 << 18,          ///< Combines truth values.
  KeepsShape = 1 << 19,     ///< Its result has the shape of its first operand.
  TakesShape = 1 << 20,     ///< Its first operand is the shape of its result.
  Reduces = 1 << 21,        ///< Over the axes that its second operand names.
  Adds = 1 << 22, ///< This and the next four are the algebra by which XLA merges one op with the next.
  Multiplies = 1 << 23,
  Divides = 1 << 24,
  GivesPower = 1 << 25,
  TakesPower = 1 << 26,
  Increases = 1 << 27,    ///< A larger element never gives a smaller result, as far as Grappler knows.
  Decreases = 1 << 28,    ///< Or never a larger one.
  Linear = 1 << 29,       ///< In all its operands of the result's dtype together, as an op that Moves is too.
  ScalesSecond = 1 << 30, ///< By a factor that is finite where its first operand is.
  LLVM_MARK_AS_BITMASK_ENUM(ScalesSecond)
};

/// What the work of an op grows with. Unknown is for sorts, scatters and the routines of libraries.
enum class Cost { Unknown, Free, Result, Operand, Update, Product, Cubic };

/// How the axes of the operands become those of the results. Analysis/AxisRules.h spells out each rule.
// clang-format off
enum class Axes {
  Mixed, Broadcast, Same, Select, Vectors, Matrices, Solve, Reduction, BiasGrad, Along, MatMul, Einsum, Reshape,
  UnitAxes, Transpose, Pack, Unpack, Concat, Split, Slice, StridedSlice, SliceGrad, SliceUpdate, Pad, Fill,
  BroadcastTo, Tile, OneHot, Gather, GatherNd, Scatter, Draws, Range,
};
// clang-format on

struct OpTraits {
  /// Of a count, and of `sizeOperands`.
  static constexpr int kAny = -1, kAll = -1, kLast = -2;
  /// How text must write the op. Its properties are separated by spaces.
  struct Syntax {
    int operands, results;
    llvm::StringRef properties;
  };

  llvm::StringRef name; ///< TensorFlow's, which is also that of its kernel.
  Op op = Op::Unknown;
  Family family = Family::Unknown;
  Trait traits = Trait::None;
  Cost cost = family == Family::Elementwise ? Cost::Result : Cost::Unknown;
  /// As bits, the operands that are sizes, axes or bounds, and whose values so decide the results' shapes.
  int sizeOperands = 0;
  Axes axes = family == Family::Elementwise ? Axes::Broadcast : Axes::Mixed;
  /// Of a stateful random op, the one that gives the same numbers from a key and a counter.
  Op stateless = Op::Unknown;
  std::optional<Syntax> syntax;
  /// The op of the spool dialect that it is after lifting, if it has one.
  llvm::StringRef definition;

  bool is(Op other) const { return op == other; }
  bool is(Family other) const { return family == other; }
  bool is(Trait trait) const { return (traits & trait) != Trait::None; }
};

/// An op that has no row, or null, has no traits.
const OpTraits& traitsOf(mlir::Operation* op);
const OpTraits& traitsOf(Op op);
/// Whether the op is any of these ops, or has any of these families or traits.
template <class... Wanted>
bool is(mlir::Operation* op, Wanted... wanted) {
  const OpTraits& traits = traitsOf(op);
  return (traits.is(wanted) || ...);
}
bool isSizeOperand(mlir::OpOperand& operand);

/// "MatMul", for messages and to look up a kernel or a rule. Empty for null, and for control flow and casts.
llvm::StringRef tfName(mlir::Operation* op);
/// What the op of that name is called in lifted IR: "tf.MatMul", or "spool.list.get".
std::string liftedName(llvm::StringRef name);

} // namespace tensorspool
