#include "tensorspool/Analysis/Rows.h"

#include "Exits.h"
#include "tensorspool/Analysis/AxisRules.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// Each try takes a walk over the span.
constexpr int kMostTries = 6;

/// The loop or branch that a value is a result or a variable of, and which.
std::pair<Operation*, unsigned> carrierOf(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return {argument.getOwner()->getParentOp(), argument.getArgNumber()};
  Operation* op = value.getDefiningOp();
  return {op->getNumRegions() > 0 ? op : nullptr, cast<OpResult>(value).getResultNumber()};
}

/// The tensor that an op puts into a list or takes out of one, and how many axes it has before an item's.
struct Item {
  OpOperand* given = nullptr;
  Value taken;
  int shift = 0;
};

Item itemOf(Operation* op) {
  if (is(op, Trait::Stores, Op::TensorListFromTensor))
    return {.given = &op->getOpOperands()[is(op, Trait::Stores) ? op->getNumOperands() - 1 : 0],
            .shift = !is(op, Trait::Stores)};
  if (is(op, Trait::Loads, Op::TensorListStack, Op::TensorListGather))
    return {.taken = op->getResults().back(), .shift = !is(op, Trait::Loads)};
  return {};
}

Value listOf(Operation* op) { return is(op, Trait::MakesCollection) ? op->getResult(0) : op->getOperand(0); }

class RowFinder {
public:
  explicit RowFinder(const Span& span) : span_(&span) { rows_.span = &span; }

  void follow(Value seed, int axis) {
    rows_.seed = rows_.seed ? rows_.seed : seed;
    assign(seed, axis, seed.getDefiningOp());
    while (!pending_.empty()) {
      Value value = pending_.pop_back_val();
      if (const ListFamily* family = span_->familyOf(value))
        followList(*family, rows_.axes.at(value));
      else
        followTensor(value, rows_.axes.at(value));
    }
  }

  const Rows& soFar() const { return rows_; }

  Rows finish() const {
    RowFinder last = *this;
    for (Operation* op : sums_)
      last.markPartial(op->getResult(0), op);
    while (!last.pending_.empty())
      last.followPartial(last.pending_.pop_back_val());
    for (Operation* op : tests_)
      admitTestOfRows(op, last.rows_);
    requireEnds(last.rows_);
    for (Operation* loop : last.rows_.ownExits)
      if (llvm::any_of(loop->getResults(), [&](Value result) { return last.rows_.isPartial(result); }))
        throw Obstacle{loop, "sums over rows that have finished"};
    return last.rows_;
  }

private:
  void measure(Value value, int axis, Operation* op) {
    const ListFamily* family = span_->familyOf(value);
    runtime::Shape shape = family ? tf::shapeOf(family->item) : shapeOf(value);
    if (axis < 0 || axis >= shape.rank())
      throw Obstacle{op, shape.hasRank() ? "mixes the rows" : "has a value of unknown rank"};
    if (shape[axis] >= 0 && (shape[axis] < 2 || (rows_.count >= 0 && shape[axis] != rows_.count)))
      throw Obstacle{op, "changes the number of rows"};
    rows_.count = std::max(rows_.count, shape[axis]);
  }

  void assign(Value value, int axis, Operation* op) {
    measure(value, axis, op);
    auto [entry, isNew] = rows_.axes.try_emplace(rows_.representativeOf(value), axis);
    if (entry->second != axis)
      throw Obstacle{op, "mixes the rows"};
    if (isNew)
      pending_.push_back(entry->first);
  }

  /// An input is cut for each use, so one op may take all of it where another takes a slice.
  void take(OpOperand& use, int axis) {
    Value value = use.get();
    if (span_->familyOf(value) || !(span_->isInput(value) || constantOf(value)))
      return assign(value, axis, use.getOwner());
    measure(value, axis, use.getOwner());
    if (rows_.cuts.try_emplace(&use, axis).first->second != axis)
      throw Obstacle{use.getOwner(), "mixes the rows"};
  }

  void followList(const ListFamily& family, int axis) {
    for (Operation* op : family.ops) {
      Item item = itemOf(op);
      if (item.given && (span_->runs(op) || op == family.creator))
        take(*item.given, axis + item.shift);
      else if (item.taken && span_->runs(op))
        assign(item.taken, axis + item.shift, op);
      else if (is(op, Op::ZerosLike) && span_->runs(op))
        for (Value list : {op->getOperand(0), Value(op->getResult(0))})
          assign(list, axis, op);
    }
  }

  void followTensor(Value value, int axis) {
    if (auto [carrier, index] = carrierOf(value); carrier) {
      for (OpOperand* use : usesCarriedInto(carrier, index)) {
        take(*use, axis);
        for (Value version : carriedTo(*use))
          assign(version, axis, carrier);
      }
    } else if (Operation* op = value.getDefiningOp(); is(op, Family::List)) {
      assign(listOf(op), axis - itemOf(op).shift, op);
    } else {
      AxisRule rule = ruleOf(op);
      apply(op, rule, rule.results[index][axis]);
    }
    for (OpOperand& use : value.getUses())
      if (span_->runs(use.getOwner()))
        followUse(use, axis);
  }

  void followUse(OpOperand& use, int axis) {
    Operation* op = use.getOwner();
    // What an assertion would print is left to the unsplit code.
    if (isa<scf::ConditionOp>(op) || is(op, Op::Shape, Op::Size) ||
        (is(op, Op::Assert) && use.getOperandNumber() > 0))
      return;
    if (auto versions = carriedTo(use); !versions.empty())
      return assign(versions.back(), axis, op);
    if (Item item = itemOf(op); item.given == &use && is(op, Family::List))
      return assign(listOf(op), axis - item.shift, op);
    AxisRule rule = ruleOf(op);
    apply(op, rule, rule.operands[use.getOperandNumber()][axis]);
  }

  static AxisRule ruleOf(Operation* op) {
    if (std::optional<AxisRule> rule = axisRuleOf(op))
      return *rule;
    throw Obstacle{op, "may mix the rows"};
  }

  void apply(Operation* op, const AxisRule& rule, int factor) {
    auto [entry, isNew] = rows_.factors.try_emplace(op, factor);
    if (factor == AxisRule::kMixed || entry->second != factor)
      throw Obstacle{op, "mixes the rows"};
    if (!isNew)
      return;
    for (auto [use, factors] : llvm::zip(op->getOpOperands(), rule.operands))
      if (const int* found = llvm::find(factors, factor); found != factors.end())
        take(use, found - factors.begin());
    if (factor < AxisRule::kReduced)
      for (Value result : op->getResults())
        assign(result, factor, op);
    else if (rule.adds && sizeOf(dtypeOf(op->getResult(0))) >= 4)
      sums_.push_back(op);
    else if (is(op, Op::Any, Op::All))
      tests_.push_back(op);
    else
      throw Obstacle{op, "combines the rows"};
  }

  void markPartial(Value value, Operation* sum) {
    if (rows_.axisOf(value))
      throw Obstacle{sum, "sums over the rows, and the loop reads that sum"};
    if (value = rows_.representativeOf(value); rows_.partial.insert(value).second) {
      origins_[value] = sum;
      pending_.push_back(value);
    }
  }

  void followPartial(Value value) {
    Operation* sum = origins_.at(value);
    if (const ListFamily* family = span_->familyOf(value)) {
      for (Operation* op : family->ops)
        if (Value taken = itemOf(op).taken)
          markPartial(taken, sum);
      return;
    }
    for (OpOperand& use : value.getUses()) {
      Operation* op = use.getOwner();
      if (!span_->runs(op) || isa<scf::ConditionOp>(op) || is(op, Trait::ReadsOnlyShape))
        continue;
      SmallVector<Value, 3> reached = carriedTo(use);
      if (is(op, Family::List) && itemOf(op).given == &use)
        reached = {listOf(op)};
      else if (!rows_.factors.contains(op) && llvm::is_contained(linearOperands(op, rows_), &use))
        llvm::append_range(reached, op->getResults());
      if (reached.empty())
        throw Obstacle{sum, "sums over the rows, and the loop reads that sum"};
      for (Value next : reached)
        markPartial(next, sum);
    }
  }

  const Span* span_;
  Rows rows_;
  SmallVector<Value> pending_;
  /// The ops that reduce the rows.
  SmallVector<Operation*> sums_, tests_;
  /// The sum that each partial value comes from.
  DenseMap<Value, Operation*> origins_;
};

struct Seed {
  OpResult value;
  int axis;
  int64_t size;
};

/// The axes of the loop's variables that could be a batch: the likeliest first.
SmallVector<Seed> seedsOf(scf::WhileOp loop, const Span& span) {
  SmallVector<Seed> seeds;
  for (OpResult result : loop.getResults()) {
    const ListFamily* family = span.familyOf(result);
    for (auto [axis, size] : llvm::enumerate(family ? tf::shapeOf(family->item) : shapeOf(result)))
      if (size < 0 || size > 1)
        seeds.push_back({result, static_cast<int>(axis), size});
  }
  auto rank = [](const Seed& seed) {
    return std::tuple(seed.size >= 0, seed.axis > 0, -seed.size, seed.value.getResultNumber(), seed.axis);
  };
  llvm::sort(seeds, [&](const Seed& a, const Seed& b) { return rank(a) < rank(b); });
  return seeds;
}

/// Variables that never meet the first may have the same rows, and each tile would otherwise compute all of
/// them.
void followOthers(RowFinder& finder, ArrayRef<Seed> seeds, int64_t size) {
  int failures = 0;
  for (const Seed& seed : seeds) {
    if (seed.size != size || failures == kMostTries || finder.soFar().axisOf(seed.value))
      continue;
    try {
      RowFinder wider = finder;
      wider.follow(seed.value, seed.axis);
      wider.finish();
      finder = wider;
    } catch (const Obstacle&) {
      ++failures;
    }
  }
}

} // namespace

Rows Rows::asOne(const Span& span, Value seed) {
  Rows one;
  one.span = &span;
  one.count = 1;
  one.seed = seed;
  return one;
}

Value Rows::representativeOf(Value value) const {
  const ListFamily* family = span->familyOf(value);
  return family ? family->creator->getResult(0) : value;
}

std::optional<int> Rows::axisOf(Value value) const {
  auto found = axes.find(representativeOf(value));
  return found == axes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Rows::axisOf(OpOperand& use) const {
  const auto* found = cuts.find(&use);
  return found == cuts.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Rows::factorOf(Operation* op) const {
  auto found = factors.find(op);
  return found == factors.end() ? std::nullopt : std::optional(found->second);
}

runtime::Shape settledShape(Value value) {
  auto [carrier, index] = carrierOf(value);
  auto loop = dyn_cast_if_present<scf::WhileOp>(carrier);
  runtime::Shape shape = shapeOf(value);
  if (!loop || !shape.hasRank() || shapeOf(loop.getInits()[index]).rank() != shape.rank())
    return shape;
  std::optional<runtime::Shape> both =
      merge(shapeOf(loop.getInits()[index]), shapeOf(loop.getYieldOp().getOperand(index)));
  return both && shapeOf(loop.getYieldOp().getOperand(index)).isFull() ? *both : shape;
}

SmallVector<OpOperand*> linearOperands(Operation* op, const Rows& rows) {
  if (op->getNumResults() == 0 || tfName(op).empty())
    return {};
  runtime::DType dtype = dtypeOf(op->getResult(0));
  if (is(op, Op::Mul, Op::RealDiv, Trait::ScalesSecond)) {
    bool first = rows.isPartial(op->getOperand(0)), second = rows.isPartial(op->getOperand(1));
    bool scales = first != second &&
                  (is(op, Op::Mul) || (first == is(op, Op::RealDiv) && isFloating(dtype))) &&
                  !isComplex(dtype);
    return scales ? SmallVector{&op->getOpOperand(second)} : SmallVector<OpOperand*>();
  }
  // Of integers, an operand could as well be an index.
  if (!is(op, Trait::Linear, Trait::Moves) || (isInteger(dtype) && !is(op, Family::Elementwise, Op::AddN)))
    return {};
  return llvm::filter_to_vector(llvm::to_vector(llvm::make_pointer_range(op->getOpOperands())),
                                [&](OpOperand* use) { return dtypeOf(use->get()) == dtype; });
}

SmallVector<Rows, 2> findRows(scf::WhileOp loop, const Span& span) {
  SmallVector<Seed> seeds = seedsOf(loop, span);
  SmallVector<Rows, 2> found;
  std::optional<Obstacle> first;
  DenseSet<std::pair<Value, int>> tried;
  int tries = 0;
  for (const Seed& seed : seeds) {
    RowFinder finder(span);
    if (tries == kMostTries || tried.contains({finder.soFar().representativeOf(seed.value), seed.axis}))
      continue;
    ++tries;
    try {
      finder.follow(seed.value, seed.axis);
      finder.finish();
      followOthers(finder, seeds, seed.size);
      found.push_back(finder.finish());
    } catch (const Obstacle& obstacle) {
      first = first.value_or(obstacle);
    }
    for (auto [value, axis] : finder.soFar().axes)
      tried.insert({value, axis});
  }
  // As an unsigned number, an unknown size is the largest.
  std::ranges::sort(found, std::greater(),
                    [](const Rows& rows) { return static_cast<uint64_t>(rows.count); });
  if (found.empty())
    throw first.value_or(Obstacle{nullptr, "no loop variable has a batch axis"});
  return found;
}

} // namespace tensorspool
