// `while tf.reduce_any(t < end)` runs every row until the last has finished. A tile may stop sooner if the
// steps that it skips would change nothing: given that `t < end` is false in a row, each variable that
// matters must work out to its old value, as `tf.where(t < end, new, old)` does, and no op may fail. The same
// goes for `if tf.reduce_all(done): break` at the end of a step.
#include "Exits.h"

#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Analysis/Slicing.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// How deep two formulas are compared.
constexpr int kDeepestFormula = 8;

/// The axis, start and end of each range that a slice takes, apart from whole axes.
using Cuts = SmallVector<std::array<int64_t, 3>>;

/// Nothing unless the op takes a known block of its input, in whatever shape.
std::optional<Cuts> cutsOf(Operation* op) {
  if (is(op, Op::ExpandDims, Op::Reshape, Op::Squeeze))
    return Cuts();
  if (!is(op, Op::StridedSlice) || !shapeOf(op->getOperand(0)).hasRank())
    return std::nullopt;
  auto shape = shapeOf(op->getOperand(0));
  std::optional<Integers> begins = constantIntegers(op->getOperand(1)),
                          ends = constantIntegers(op->getOperand(2)),
                          strides = constantIntegers(op->getOperand(3));
  auto steps = begins && ends && strides ? sliceSteps(op, shape.rank(), *strides) : std::nullopt;
  if (!steps)
    return std::nullopt;
  Cuts cuts;
  llvm::erase_if(*steps, [](const SliceStep& step) { return step.kind == SliceStep::NewAxis; });
  for (auto [axis, step] : llvm::enumerate(*steps)) {
    if (step.kind == SliceStep::Range && step.begin < 0 && step.end < 0 && step.stride == 1)
      continue;
    int64_t size = shape[axis];
    if (step.stride != 1 || size < 0)
      return std::nullopt;
    auto place = [&](int64_t index) {
      return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
    };
    int64_t begin = step.begin < 0 ? 0 : place((*begins)[step.begin]);
    cuts.push_back({static_cast<int64_t>(axis), begin,
                    step.kind == SliceStep::Index ? begin + 1
                    : step.end < 0                ? size
                                                  : place((*ends)[step.end])});
  }
  return cuts;
}

/// What the values of a loop are, in a row that has finished.
class FinishedRow {
public:
  /// The test's formula is taken to be of `variables`, which has a value for each of the loop's.
  FinishedRow(scf::WhileOp loop, Operation* test, ValueRange variables)
      : loop_(loop), variables_(variables), endsStep_(loop.getAfter().isAncestor(test->getParentRegion())) {
    known_[test->getResult(0)] = is(test, Op::All);
    assume(test->getOperand(0), is(test, Op::All));
  }

  std::optional<unsigned> variableOf(Value formula) {
    auto found = llvm::find(variables_, formula);
    return found == variables_.end() ? std::nullopt : std::optional<unsigned>(found - variables_.begin());
  }

  /// Whether the loop takes no further step once all rows have finished.
  bool endsLoop() {
    for (auto [variable, next] : llvm::zip(loop_.getBeforeArguments(), loop_.getYieldOp().getOperands()))
      if (endsStep_ && dtypeOf(next) == runtime::DType::Bool && shapeOf(next).rank() == 0)
        known_[variable] = truthOf(next);
    return truthOf(loop_.getConditionOp().getCondition()) == false;
  }

  /// Of all its elements. Zero counts as false.
  std::optional<bool> truthOf(Value value) {
    if (auto found = known_.find(value); found != known_.end())
      return found->second;
    std::optional<bool> truth = workOut(value);
    return known_[value] = truth;
  }

  bool staysAsItIs(unsigned variable) {
    Value old = loop_.getAfterArguments()[variable], next = loop_.getYieldOp().getOperand(variable);
    return simplified(next) == old ||
           (dtypeOf(old) == runtime::DType::Bool && truthOf(old) && truthOf(old) == truthOf(next));
  }

private:
  void assume(Value value, bool truth) {
    // The body might lay a value from before the loop along another axis.
    if (loop_.isDefinedOutsideOfLoop(value))
      return;
    assumed_.emplace_back(value, truth);
    if (variableOf(value))
      return;
    Operation* op = value.getDefiningOp();
    if (is(op, Op::LogicalNot))
      assume(op->getOperand(0), !truth);
    else if (is(op, truth ? Op::LogicalAnd : Op::LogicalOr))
      for (Value operand : op->getOperands())
        assume(operand, truth);
  }

  /// Whether a value is computed from the variables as a part of the test's formula is.
  bool isSame(Value value, Value formula, int depth = kDeepestFormula) {
    if (loop_.isDefinedOutsideOfLoop(formula))
      return value == formula;
    if (std::optional<unsigned> variable = variableOf(formula))
      return value == loop_.getBeforeArguments()[*variable] || value == loop_.getAfterArguments()[*variable];
    Operation *op = value.getDefiningOp(), *other = formula.getDefiningOp();
    return depth > 0 && isSameOp(op, other) &&
           llvm::equal(op->getOperands(), other->getOperands(),
                       [&](Value a, Value b) { return isSame(a, b, depth - 1); });
  }

  static bool isSameOp(Operation* op, Operation* other) {
    return op && other && op->getNumResults() == 1 && !tfName(op).empty() &&
           op->getName() == other->getName() && op->getAttrDictionary() == other->getAttrDictionary();
  }

  /// Likewise, but for their shapes: `x[:, 1] >= 0` and `x[:, 1:2] >= 0`.
  bool hasSameElements(Value value, Value formula, int depth = kDeepestFormula) {
    if (isSame(value, formula))
      return true;
    if (depth == 0 || loop_.isDefinedOutsideOfLoop(formula))
      return false;
    Operation *op = value.getDefiningOp(), *other = variableOf(formula) ? nullptr : formula.getDefiningOp();
    std::optional<Cuts> cuts = cutsOf(op), otherCuts = cutsOf(other);
    if (cuts && cuts->empty())
      return hasSameElements(op->getOperand(0), formula, depth - 1);
    if (otherCuts && otherCuts->empty())
      return hasSameElements(value, other->getOperand(0), depth - 1);
    if (cuts && otherCuts)
      return cuts == otherCuts && isSame(op->getOperand(0), other->getOperand(0));
    // Two arrays of other shapes might be paired up in another way.
    auto isArray = [](Value operand) { return shapeOf(operand).rank() != 0; };
    return isSameOp(op, other) && is(op, Family::Elementwise) &&
           llvm::count_if(op->getOperands(), isArray) == 1 &&
           llvm::count_if(other->getOperands(), isArray) == 1 &&
           llvm::equal(op->getOperands(), other->getOperands(),
                       [&](Value a, Value b) { return hasSameElements(a, b, depth - 1); });
  }

  std::optional<bool> workOut(Value value) {
    for (auto [formula, truth] : assumed_)
      if (hasSameElements(value, formula))
        return truth;
    if (DenseElementsAttr constant = constantOf(value);
        constant && constant.isSplat() && dtypeOf(value) == runtime::DType::Bool)
      return constant.getSplatValue<bool>();
    Operation* op = value.getDefiningOp();
    if (!op || !loop_->isProperAncestor(op))
      return std::nullopt;
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return truthOfBranch(branch, cast<OpResult>(value).getResultNumber());
    if (is(op, Op::LogicalAnd, Op::LogicalOr)) {
      std::optional<bool> a = truthOf(op->getOperand(0)), b = truthOf(op->getOperand(1));
      bool decisive = is(op, Op::LogicalOr);
      return a == decisive || b == decisive ? decisive : a == b ? a : std::nullopt;
    }
    bool passesOn = isa<spool::TruthOp>(op) || is(op, Op::Cast, Op::ExpandDims, Op::Reshape, Op::StridedSlice,
                                                  Op::Squeeze, Op::Tile, Op::BroadcastTo, Op::Transpose);
    std::optional<bool> truth =
        passesOn || is(op, Op::LogicalNot) ? truthOf(op->getOperand(0)) : std::nullopt;
    return truth ? std::optional(*truth == passesOn) : std::nullopt;
  }

  /// Python's `a and b` is traced as `b if a else a`.
  std::optional<bool> truthOfBranch(scf::IfOp branch, unsigned result) {
    Value yes = branch.thenYield().getOperand(result), no = branch.elseYield().getOperand(result);
    if (std::optional<bool> taken = truthOf(branch.getCondition()))
      return truthOf(*taken ? yes : no);
    auto truth = branch.getCondition().getDefiningOp<spool::TruthOp>();
    std::optional<bool> otherwise = truth && truth.getInput() == no ? false : truthOf(no);
    return truthOf(yes) == otherwise ? otherwise : std::nullopt;
  }

  Value simplified(Value value) {
    Operation* op = value.getDefiningOp();
    if (is(op, Op::Select, Op::SelectV2) && truthOf(op->getOperand(0)))
      return simplified(op->getOperand(*truthOf(op->getOperand(0)) ? 1 : 2));
    // Adding a float's zero would turn -0 into 0.
    if (is(op, Op::LogicalOr, Op::LogicalAnd) || (is(op, Op::AddV2) && isInteger(dtypeOf(value))))
      for (int side : {0, 1})
        if (truthOf(op->getOperand(side)) == is(op, Op::LogicalAnd))
          return simplified(op->getOperand(1 - side));
    return value;
  }

  scf::WhileOp loop_;
  ValueRange variables_;
  bool endsStep_;
  SmallVector<std::pair<Value, bool>> assumed_;
  DenseMap<Value, std::optional<bool>> known_;
};

/// Whether the value leads to nothing but the loop's verdict, perhaps through a variable.
bool onlyDecides(Value test, scf::WhileOp loop) {
  llvm::SetVector<Value> reached(llvm::from_range, ArrayRef(test));
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand& use : reached[next].getUses()) {
      Operation* op = use.getOwner();
      // A branch on it may only choose among truth values.
      bool isLogic = !anyOp(*op, [](Operation* each) {
        return !is(each, Trait::Logic, Op::Const, Op::Less, Op::Greater) &&
               !isa<spool::TruthOp, scf::IfOp, scf::YieldOp, scf::ConditionOp>(each);
      });
      if (!isLogic || !loop->isProperAncestor(op) || op->getParentOfType<scf::WhileOp>() != loop)
        return false;
      reached.insert_range(op->getResults());
      reached.insert_range(carriedTo(use));
    }
  return llvm::all_of(reached, [](Value value) {
    return !isa<TensorType>(value.getType()) ||
           (dtypeOf(value) == runtime::DType::Bool && shapeOf(value).rank() == 0);
  });
}

/// Whether the variables that a formula of the condition reads keep it false, or true, from now on.
bool staysFinished(Value formula, scf::WhileOp loop, FinishedRow& row, DenseSet<Value>& seen) {
  if (loop.isDefinedOutsideOfLoop(formula) || !seen.insert(formula).second)
    return true;
  if (std::optional<unsigned> variable = row.variableOf(formula))
    return row.staysAsItIs(*variable);
  Operation* op = formula.getDefiningOp();
  // A counter that has passed a row's limit stays past it.
  auto counter = is(op, Op::Less) ? dyn_cast<BlockArgument>(op->getOperand(0)) : nullptr;
  if (counter && counter.getOwner() == loop.getBeforeBody() && strideOf(loop, counter.getArgNumber()) > 0 &&
      row.truthOf(formula) == false)
    return staysFinished(op->getOperand(1), loop, row, seen);
  return op && op->getNumRegions() == 0 && llvm::all_of(op->getOperands(), [&](Value operand) {
           return staysFinished(operand, loop, row, seen);
         });
}

bool writesList(Operation* op, const Rows& rows) {
  return llvm::any_of(op->getOperands(), [&](Value list) {
    return rows.span->familyOf(list) && !rows.span->familyOf(list)->isView();
  });
}

bool mayFailInSomeRows(Operation* op, const Rows& rows) {
  if (is(op, Op::Assert))
    return true;
  // A draw has no operand with rows, so it fails in all of them or in none.
  if (!rows.factors.contains(op) || traitsOf(op).axes == Axes::Draws)
    return false;
  return is(op, Trait::FailsOnIntegers)
             ? isInteger(dtypeOf(op->getResult(0)))
             : !is(op, Family::Elementwise, Trait::FailsByShape, Trait::ReadsOnlyShape, Op::Select,
                   Op::ClipByValue, Op::Any, Op::All, Op::Prod);
}

/// Whether the test stays as it is, and so does each result that is needed, apart from counters.
bool changesNothing(FinishedRow& row, Operation* test, scf::WhileOp loop, const Rows& rows) {
  DenseSet<Value> seen;
  return staysFinished(test->getOperand(0), loop, row, seen) &&
         llvm::all_of(loop.getResults(), [&](OpResult result) {
           return result.use_empty() || rows.longest.contains(result) ||
                  (rows.axisOf(result) && row.staysAsItIs(result.getResultNumber()));
         });
}

void admitExit(Operation* test, scf::WhileOp loop, Rows& rows) {
  // A test in the body may be of the values that its step starts with, or of those that it ends with.
  SmallVector<FinishedRow, 2> readings;
  if (loop.getBefore().isAncestor(test->getParentRegion()))
    readings.emplace_back(loop, test, loop.getBeforeArguments());
  else
    for (ValueRange variables :
         {ValueRange(loop.getAfterArguments()), ValueRange(loop.getYieldOp().getOperands())})
      readings.emplace_back(loop, test, variables);
  if (!rows.ownExits.insert(loop) || !onlyDecides(test->getResult(0), loop) ||
      !FinishedRow(readings[0]).endsLoop())
    throw Obstacle{test, "combines the rows"};
  if (anyOp(*loop, [&](Operation* op) { return writesList(op, rows) || mayFailInSomeRows(op, rows); }))
    throw Obstacle{
        test,
        "ends the loop for the whole batch, and a finished row may still fail or write to a TensorArray"};
  for (OpResult result : loop.getResults())
    if (!result.use_empty() && strideOf(loop, result.getResultNumber()) > 0 && shapeOf(result).rank() == 0 &&
        llvm::none_of(result.getUsers(), [&](Operation* user) { return rows.span->contains(user); }))
      rows.longest.insert(result);
  if (llvm::none_of(readings, [&](FinishedRow& row) { return changesNothing(row, test, loop, rows); }))
    throw Obstacle{test, "ends the loop for the whole batch, and a finished row may still change. Mask its "
                         "updates with tf.where"};
}

/// As `tf.debugging.assert_less` is traced: a branch that does nothing if the test holds, and asserts it if
/// not.
bool onlyAsserted(Value holds) {
  return llvm::all_of(holds.getUses(), [&](OpOperand& use) {
    Operation* op = use.getOwner();
    if (!isa<spool::TruthOp>(op))
      return is(op, Op::Assert) && use.getOperandNumber() == 0;
    return llvm::all_of(op->getUsers(), [&](Operation* user) {
      auto branch = dyn_cast<scf::IfOp>(user);
      return branch && branch.getNumResults() == 0 && branch.thenBlock()->without_terminator().empty() &&
             llvm::any_of(holds.getUsers(), [&](Operation* assertion) {
               return is(assertion, Op::Assert) && assertion->getBlock() == branch.elseBlock();
             });
    });
  });
}

} // namespace

void requireEnds(const Rows& rows) {
  rows.span->walk([&](Operation* op) {
    auto loop = dyn_cast<scf::WhileOp>(op);
    if (loop && !rows.ownExits.contains(loop) && limitsOf(loop).each.empty())
      for (Operation* failing :
           opsWhere(loop, [&](Operation* each) { return mayFailInSomeRows(each, rows); }))
        throw Obstacle{failing, "may fail in one row, and nothing else is sure to end the loop"};
  });
}

void admitTestOfRows(Operation* test, Rows& rows) {
  auto loop = test->getParentOfType<scf::WhileOp>();
  if (is(test, Op::All) && onlyAsserted(test->getResult(0)))
    return;
  if (!loop || !rows.span->contains(loop))
    throw Obstacle{test, "combines the rows"};
  admitExit(test, loop, rows);
}

} // namespace tensorspool
