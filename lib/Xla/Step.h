// What a rule sees while it rewrites one op.
#pragma once

#include "Item.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Xla/Bufferize.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/IR/TypeUtilities.h>

namespace tensorspool::xla {

using Items = SmallVector<Item, 1>;
using llvm::Twine;

/// Thrown by a check that no run passes. The op's results are then Unreached.
struct AlwaysFails {};

/// Says why XLA cannot express the op.
[[noreturn]] void refuse(const Twine& reason);
inline constexpr llvm::StringLiteral kNoObjects = "XLA has no strings, tables or other objects";

/// What lasts through one rewrite of the whole program.
struct Rewrite {
  Builder b;
  const Guesses& guesses;
  const ShapeOracle& oracle;
  /// Numbers the cells by name. It outlives the rewrite, because layouts do.
  llvm::StringMap<int>& cells;
  /// A Record of the cells: the status, variables, arrays and stacks.
  Item state = Item::of(Item::Record, {});
  size_t streamCount = 0;
  /// The last argument, once a draw has asked for it.
  Value seeds{};
  std::vector<Check> checks{};
  std::vector<Question> questions{};
  /// The ranges that checks have established.
  llvm::DenseMap<Value, Int> narrowed{};
  /// The steps that each loop takes, by its site, where that can be computed beforehand.
  llvm::DenseMap<int, Int> trips{};
  /// By the cells of variables: their values at the start, and how the changed ones are to be stored.
  llvm::DenseMap<int, Value> initial{};
  llvm::DenseMap<int, Result::Kind> assigned{};
  llvm::DenseSet<int> generators{};
  /// The int32 sizes of padded arguments.
  std::map<int64_t, Int> sizes{};
};

class Step {
public:
  Step(Rewrite& rewrite, mlir::Operation* op) : rewrite(rewrite), b(rewrite.b), op(op) {}

  /// These refuse an operand of another kind.
  const Item& in(size_t index, Item::Kind kind = Item::Tensor) const;
  Int scalar(size_t index);
  /// The elements of an integer tensor, whose size is pinned.
  SmallVector<Int> vector(size_t index);
  mlir::Type resultType(size_t index = 0) const { return mlir::getElementTypeOrSelf(op->getResult(index)); }

  /// Fails the run unless every element is true.
  void check(const Bool& holds, const Twine& message, const Int& reported = 0,
             runtime::Code code = runtime::Code::InvalidArgument);
  /// The same, for a limit of ours that only a run can meet.
  void refuseUnless(const Bool& holds, const Twine& reason) {
    report(holds, {.kind = Check::Refusal, .code = runtime::Code::Unimplemented, .message = reason.str()}, 0);
  }
  /// Fails unless the active indices lie in [0, size).
  void checkIndices(const Int& indices, const Bool& active, const Int& size, const Twine& of);
  /// Fails if it is negative.
  Int count(const Int& number, const Twine& message);
  /// Counted from 0. Fails if it is out of range.
  int axis(int64_t given, int rank, const Twine& message = "Axis {} is out of range");

  /// A static size of at least `least` that this one does not exceed in any run that passes the checks.
  int64_t boundFor(const Int& size, int64_t least = 0) { return bound(size, least, /*isList=*/false); }
  int64_t capacityFor(const Int& length, int64_t least = 1) { return bound(length, least, /*isList=*/true); }
  /// The number itself, in any run that passes the checks.
  int64_t pin(const Int& number);
  Item pinShape(const Item& tensor);
  /// The operand as a vector, whose size is pinned.
  Item flattened(size_t operand);
  /// A constant.
  Item pinValue(const Item& tensor);
  Integers pinned(size_t index);

  /// The item with all that checks have established since it was made.
  Item settled(Item item);

  int cellNamed(const Twine& name);
  Item& cell(int index);
  /// The cell that a handle names.
  int cellOf(size_t operand);
  /// An int64 scalar of the state, which starts as 0.
  Value counter(const Twine& name);
  void setCounter(const Twine& name, Value value);
  Value answerTo(const Question& question);
  Bool succeeded();
  /// Only then may a variable change. A wrong guess is no error.
  Bool hasNoError();
  /// Calls `work` on each index, even after some have failed, so that one run can answer all that they ask.
  /// Where this is nested, each inner call asks one question.
  void forEach(size_t count, llvm::function_ref<void(size_t)> work);
  int site() const { return intAttribute(op, "_site"); }

  Rewrite& rewrite;
  Builder& b;
  mlir::Operation* op;
  Items operands;

private:
  void report(const Bool& holds, Check check, const Int& reported);
  void narrow(const Int& number, int64_t low, int64_t high);
  Int narrowed(const Int& number) const;
  int64_t bound(const Int& size, int64_t least, bool isList);

  /// The name of the counter that holds the answer.
  std::string ask(const Question& question);

  int questions_ = 0, depth_ = 0;
};

/// Nothing leaves the op to passThrough().
using Outcome = std::optional<Items>;
using Rule = Outcome (*)(Step&);
using Rules = llvm::StringMap<Rule>;
inline Outcome give(Item item) { return Items{std::move(item)}; }

void addListRules(Rules& rules);
void addArrayRules(Rules& rules);
void addStateRules(Rules& rules);
void addOptimizerRules(Rules& rules);
void addPoolingRules(Rules& rules);
void addRandomRules(Rules& rules);
void addRaggedRules(Rules& rules);
void addLayoutRules(Rules& rules);
void addIndexingRules(Rules& rules);
void addMathRules(Rules& rules);
void addSolveRules(Rules& rules);
void addCheckRules(Rules& rules);
void addPaddedRules(Rules& rules);
void addSelectionRules(Rules& rules);
/// Runs the rule on an op whose handle may name several cells.
Outcome forEachHandle(Step& at, Rule rule);
/// The data, with what the reduction ignores in place of the padding of these axes.
Value masked(Builder& b, const Item& tensor, ArrayRef<int64_t> axes, StringRef reduction);
/// The tensor broadcast to these sizes, checked.
Item broadcastItem(Step& at, const Item& input, ArrayRef<Int> sizes);
Outcome rewriteElementwise(Step& at);
/// Checks indices whose last axis holds coordinates.
void checkCoordinates(Step& at, const Item& given, ArrayRef<Int> sizes);
/// For an op in which what NaN does depends on the order of TensorFlow's own loop.
void refuseNan(Step& at, ArrayRef<Item> tensors);
/// The value of the variable that an operand names.
Item variableIn(Step& at, size_t operand = 0);
/// Gives it a value, which the caller has made the old one for a run that has had an error.
void setVariable(Step& at, size_t operand, const Item& value, Result::Kind how);
/// `target` with the slice that the step's operands 1 to 4 describe replaced, if `isMade`. Checked.
Item withSlice(Step& at, const Item& target, const Bool& isMade);
/// What the TensorScatter op with that ending makes of `target`, if `isMade`. The last axis of the indices
/// holds coordinates, which the caller has checked.
Item scattered(Step& at, StringRef ending, const Item& target, const Item& indices, const Item& updates,
               const Bool& isMade);
/// `params[..., indices, ...]`, checked.
Item gather(Step& at, const Item& params, const Item& indices, int axis);

/// Keeps the op, after pinning whatever its shapes depend on. Without `trustsTypes`, the operands may have
/// other shapes than the op's own.
Items passThrough(Step& at, bool trustsTypes = true);
/// The same for an op whose effects are known not to matter.
Items keepOp(Step& at, bool trustsTypes = true);
/// The op itself, on other data, with one result of these bounds and sizes.
Item applyOp(Step& at, mlir::ValueRange data, ArrayRef<int64_t> bounds, ArrayRef<Int> sizes);
/// Adds what is known of the elements of results that are short integer tensors.
void followElements(Step& at, Items& results);

/// Adds the function's arguments, and starts the state.
Items enterFunction(Step& at, ArrayRef<Argument> arguments);
/// Returns the step's operands, and the variables that were assigned.
std::vector<Result> exitFunction(Step& at, const Signature& signature);

} // namespace tensorspool::xla
