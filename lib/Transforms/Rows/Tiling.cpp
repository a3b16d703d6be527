#include "Tiling.h"

#include "tensorspool/Analysis/AxisRules.h"
#include "tensorspool/Analysis/Loops.h"

#include <numeric>

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

/// Guesses at what only the run knows.
constexpr int64_t kLikelyRows = 512, kLikelyDim = 64, kLikelySteps = 32;
/// Starting a region costs about as much as this many operations on single numbers do in vectors.
constexpr double kLeastWork = 50'000;
/// In lanes: the most numbers that a loop variable, a sum over rows, and all variables of a loop may have,
/// and the longest program. A longer one would make the first call wait.
constexpr int64_t kLargestVariable = 64, kLargestPartial = 32, kLargestState = 160, kLongestProgram = 6000;
/// From this many multiplications in a row on, a tile of several rows and gemm are faster.
constexpr int64_t kLargestProduct = 512;
/// What a thread can read at each step from its own cache.
constexpr int64_t kCachedBytes = 512 << 10;
/// Enough tiles for the largest machines.
constexpr int64_t kEnoughTiles = 64;
/// An independent step with fewer elements is not worth threads by itself, unless there are that many steps
/// whose values are too small to fill vectors.
constexpr int64_t kSmallestStep = 512, kFewestSmallSteps = 32, kLargestSmallValue = 16;

int64_t sizeOf(const Shape& shape, std::optional<int> skipped = std::nullopt) {
  double size = 1;
  for (int axis = 0; axis < shape.rank(); ++axis)
    size *= axis == skipped ? 1 : shape[axis] < 0 ? kLikelyDim : shape[axis];
  return std::min(shape.hasRank() ? size : kLikelyDim * kLikelyDim, 1e15);
}

double stepsOf(scf::WhileOp loop) {
  double steps = INFINITY;
  Limits limits = limitsOf(loop);
  for (auto [variable, limit, isUpper] : limits.each) {
    std::optional<Integers> first = constantIntegers(loop.getInits()[variable]),
                            last = constantIntegers(limit);
    if (int64_t stride = strideOf(loop, variable); first && last && stride != 0)
      steps = std::min(steps, std::max(0.0, (1.0 * last->front() - first->front()) / stride));
  }
  return limits.areAll && steps < INFINITY ? steps : std::min<double>(steps, kLikelySteps);
}

/// Adds up what some ops do for one row, and what they do that is the same for all.
struct Work {
  using AxisOf = function_ref<std::optional<int>(OpOperand*, Value)>;

  /// `visits` is how often the op runs.
  void add(Operation* op, double visits, bool isShared, AxisOf axisOf, const ParallelTarget& target) {
    auto rowOf = [&](OpOperand* use, Value value) { return sizeOf(shapeOf(value), axisOf(use, value)); };
    auto isTensor = [](Value value) {
      return isa<TensorType>(value.getType()) && dtypeOf(value) != DType::Variant;
    };
    if (op->getNumRegions() > 0) {
      int64_t all = 0;
      for (Value result : llvm::make_filter_range(op->getResults(), isTensor)) {
        all += rowOf(nullptr, result);
        largestVariable = std::max(largestVariable, rowOf(nullptr, result));
        isDouble |= runtime::sizeOf(dtypeOf(result)) > 4 && isFloating(dtypeOf(result));
      }
      state = std::max(state, all);
    }
    if (tfName(op).empty() || is(op, Op::Const, Op::Assert) || op->getNumResults() == 0)
      return;
    bool readsAll = is(op, Family::Reduction, Family::Matrix, Trait::Stores);
    OpOperand* use =
        readsAll ? &op->getOpOperands()[is(op, Trait::Stores) ? op->getNumOperands() - 1 : 0] : nullptr;
    Value main = use ? use->get() : op->getResults().back();
    if (!isTensor(main) || is(op, Op::TensorListStack))
      return;
    int64_t size = rowOf(use, main);
    double each = is(op, Family::Random)                                                ? 20
                  : is(op, Family::Matrix)                                              ? 3 * std::sqrt(size)
                  : is(op, Family::Product)                                             ? depthOf(op, axisOf)
                  : is(op, Trait::Moves, Trait::ReadsOnlyShape)                         ? 0.25
                  : is(op, Family::Elementwise) && !is(op, Trait::Cheap, Trait::Linear) ? 8
                                                                                        : 1;
    (isShared ? shared : perRow) += visits * size * each;
    bool isLargeProduct = is(op, Family::Product) && size * each > kLargestProduct;
    calls |= !is(op, Family::List) && (!target.isInline(op) || holdsObjects(dtypeOf(main)) || isLargeProduct);
    program += std::min(size, kLargestVariable) * std::min(each, 16.0) * (size <= kLargestVariable ? 1 : 0.1);
    if (isShared)
      return;
    largest = std::max(largest, visits > 1 ? size : 1);
    Shape shape = shapeOf(main);
    int inner = shape.rank() - 1;
    while (inner > 0 && shape[inner] == 1)
      --inner;
    if (inner >= 0 && inner != axisOf(use, main) && (shape[inner] < 0 || shape[inner] >= target.lanes))
      inWideRows += visits * size * each;
    for (OpOperand& factor : isLargeProduct ? op->getOpOperands() : MutableArrayRef<OpOperand>())
      weights +=
          axisOf(&factor, factor.get()) ? 0 : sizeOf(shapeOf(factor.get())) * runtime::sizeOf(dtypeOf(main));
    multiplies |= isLargeProduct;
  }

  /// How many terms a product adds for each element of its result.
  static double depthOf(Operation* product, AxisOf axisOf) {
    std::optional<AxisRule> rule = axisRuleOf(product);
    double depth = rule ? 1 : kLikelyDim;
    OpOperand& first = product->getOpOperand(0);
    for (auto [axis, factor] : llvm::enumerate(rule ? rule->operands[0] : AxisRule::Factors()))
      if (factor >= AxisRule::kReduced && axisOf(&first, first.get()) != axis)
        depth *= sizeOf({shapeOf(first.get())[axis]});
    return depth;
  }

  bool fitsLanes() const {
    return !calls && largestVariable <= kLargestVariable && state <= kLargestState &&
           program <= kLongestProgram;
  }

  double perRow = 0, shared = 0;
  /// The part of `perRow` on values whose last axis fills vectors by itself.
  double inWideRows = 0;
  /// Instructions of scalar code for one row.
  double program = 0;
  /// Numbers for each row: in a value of a step, in a loop variable, and in all those of one loop.
  int64_t largest = 1, largestVariable = 1, state = 0;
  /// Bytes that all rows multiply by.
  int64_t weights = 0;
  bool calls = false, multiplies = false, isDouble = false;
};

double visitsOf(Operation* op, Block* outermost) {
  double visits = 1;
  for (; op->getBlock() != outermost; op = op->getParentOp())
    if (auto loop = dyn_cast<scf::WhileOp>(op->getParentOp()))
      visits *= stepsOf(loop);
  return visits;
}

/// Enough vectors side by side to hide latency, as long as their state stays in registers.
int64_t lanesFor(const Work& work, int64_t tiles, int64_t rowsEach, const ParallelTarget& target) {
  int64_t lanes = target.lanes, live = (2 * work.state * rowsEach + 3) * (work.isDouble ? 2 : 1);
  while (lanes < 4 * target.lanes && 2 * lanes / target.lanes * live <= 2 * target.registers &&
         2 * lanes / target.lanes * work.program * rowsEach <= kLongestProgram / 4 && tiles >= 16 * lanes)
    lanes *= 2;
  return lanes;
}

/// What a lane spends on fetching a step's input or storing its result, where that is too long for shuffles.
double gatherCycles(Operation* op, scf::WhileOp loop) {
  bool reads = is(op, Trait::Loads, Trait::Indexes) && loop.isDefinedOutsideOfLoop(op->getOperand(0));
  if (!reads && !is(op, Trait::Stores))
    return 0;
  int64_t size = elementCount(shapeOf(reads ? op->getResult(0) : op->getOperands().back()));
  return size > 8 ? 2.0 * size : 0;
}

/// The rows of a tile that takes whole blocks of random numbers.
int64_t rowsForDraws(const Rows& rows) {
  int64_t together = 1;
  for (auto [op, factor] : rows.factors)
    if (traitsOf(op).axes == Axes::Draws) {
      int64_t block = drawsPerBlock(op);
      together =
          std::max(together, block / std::gcd(block, sizeOf(shapeOf(op->getResult(0)).from(factor + 1))));
    }
  return together;
}

int64_t wideRows(const Work& work, int64_t count, bool isStatic, const ParallelTarget& target) {
  int64_t rows = std::max<int64_t>(1, (work.calls ? 4096 : 1024) / work.largest);
  if (work.multiplies)
    rows = std::max<int64_t>(work.weights > kCachedBytes ? 64
                             : count >= 64               ? 16
                                                         : 8,
                             std::min<int64_t>(count / kEnoughTiles, 64));
  else if (!work.calls && isStatic && work.inWideRows > work.perRow / 2 &&
           work.largestVariable <= 4 * target.lanes)
    rows = std::clamp(count / 8, 4 * target.lanes / work.largestVariable,
                      target.registers / 4 * target.lanes / work.largestVariable);
  // Equal tiles have static shapes.
  for (int64_t distance = 0; isStatic && distance <= rows / 2; ++distance)
    for (int64_t near : {rows + distance, rows - distance})
      if (count % near == 0)
        return near;
  return isStatic && count >= rows && work.largest * rows < 1024 && !work.multiplies ? 1024 / work.largest
                                                                                     : rows;
}

} // namespace

int64_t drawsPerBlock(Operation* draws) { return 16 / runtime::sizeOf(dtypeOf(draws->getResult(0))); }

Tiling tilingFor(const Rows& rows, const ParallelTarget& target) {
  auto axisOf = [&](OpOperand* use, Value value) {
    return use && rows.axisOf(*use) ? rows.axisOf(*use) : rows.axisOf(value);
  };
  Work work;
  int64_t partials = 0;
  rows.span->walk([&](Operation* op) {
    bool hasRows = rows.factors.contains(op) ||
                   llvm::any_of(op->getResults(), [&](Value each) { return rows.axisOf(each); });
    work.add(op, visitsOf(op, rows.span->ops[0]->getBlock()), !hasRows, axisOf, target);
  });
  for (Value output : rows.span->outputs())
    partials = std::max(partials, rows.isPartial(output) ? sizeOf(shapeOf(output)) : 0);
  bool isStatic = rows.count >= 0;
  int64_t count = isStatic ? rows.count : kLikelyRows, together = rowsForDraws(rows);
  if (work.perRow * count < kLeastWork)
    throw Obstacle{nullptr, "it has too little work to gain from a split"};

  Tiling tiling;
  if (work.fitsLanes() && work.inWideRows < 0.8 * work.perRow && partials <= kLargestPartial &&
      count >= together * target.lanes && (together == 1 || (isStatic && count % together == 0)) &&
      work.largestVariable * together <= kLargestVariable) {
    tiling = {together, lanesFor(work, count / together, together, target)};
    tiling.cycles =
        std::min((work.perRow * together / target.lanes + work.shared / tiling.lanes) / 2 + 1, 1e12);
  } else {
    tiling.rows = wideRows(work, count, isStatic, target);
    if (isStatic && count < 2 * tiling.rows)
      throw Obstacle{nullptr, "it has too few rows to gain from a split"};
    tiling.cycles = std::min((work.perRow * tiling.rows + work.shared) / target.lanes / 2 + 1, 1e12);
    // Scalars go beside the vectors at no cost, but any more is repeated by each tile.
    if (work.shared > work.perRow * tiling.rows / 4)
      throw Obstacle{nullptr, "most of its work is not done row by row"};
  }
  if (tiling.lanes > 0 && work.shared > 2 * work.perRow * together * tiling.lanes / target.lanes)
    throw Obstacle{nullptr, "most of its work is not done row by row"};
  return tiling;
}

std::optional<Tiling> tilingOfSteps(scf::WhileOp loop, const ParallelTarget& target) {
  Work work;
  int64_t elements = 0;
  bool isSmall = true, hasLists = false;
  // The cycles of a step in one lane, and of one that has the vectors to itself.
  double inLanes = 0, alone = 0;
  loop.getAfter().walk([&](Operation* op) {
    double before = work.perRow, visits = visitsOf(op, loop.getAfterBody());
    work.add(op, visits, false, [](OpOperand*, Value) { return std::nullopt; }, target);
    int64_t size = 1;
    for (Value result : llvm::make_filter_range(op->getResults(),
                                                [](Value each) { return isa<TensorType>(each.getType()); })) {
      size = shapeOf(result).isFull() ? std::min(sizeOf(shapeOf(result)), kSmallestStep) : kSmallestStep;
      elements += isa<scf::WhileOp>(op) ? kSmallestStep : size;
      isSmall &= size <= kLargestSmallValue;
      hasLists |=
          dtypeOf(result) == DType::Variant && (op->getParentOp() != loop || !is(op, Op::TensorListSetItem));
    }
    inLanes += (work.perRow - before) / target.lanes + visits * gatherCycles(op, loop);
    alone += (work.perRow - before) / (size > 4 ? std::min<int64_t>(size, target.lanes) : 1);
  });
  std::optional<Integers> count = constantIntegers(stepCount(loop));
  int64_t steps = count ? count->front() : kFewestSmallSteps;
  // Inside another loop, each start must pay for the steps' own frames.
  if (loop->getParentOfType<scf::WhileOp>()
          ? !isSmall || steps * elements < kFewestSmallSteps * kSmallestStep / 4
          : elements < kSmallestStep && (!isSmall || steps < kFewestSmallSteps))
    return std::nullopt;
  if (hasLists || !work.fitsLanes() || steps < target.lanes || inLanes >= alone)
    return Tiling{};
  return Tiling{.lanes = lanesFor(work, count ? steps : kLikelyRows / 2, 1, target),
                .cycles = static_cast<int64_t>(std::min(inLanes, 1e12)) + 1};
}

} // namespace tensorspool
