#include "Tiling.h"

#include "Work.h"
#include "tensorspool/Analysis/Loops.h"

#include <numeric>

namespace tensorspool {

using namespace mlir;

namespace {

constexpr int64_t kLikelyRows = 512;
/// A split must pay for the start of a region. It gains far more where short rows waste the vectors.
constexpr double kLeastWork = 400'000, kLeastNarrowWork = 30'000;
/// In lanes: the most numbers in all variables of a loop, and the longest program that a first call waits
/// for.
constexpr int64_t kLargestState = 160, kLongestProgram = 6000;
/// What a thread can read at each step from its own cache.
constexpr int64_t kCachedBytes = 512 << 10;
/// Enough tiles for the largest machines.
constexpr int64_t kEnoughTiles = 64;
/// Where only the run knows the steps, a thread's turn is taken to be worth a thread, lest a long loop run on
/// one.
constexpr double kOpenLoopCycles = 60'000;
/// An independent step with fewer elements is not worth threads by itself, unless there are that many steps
/// whose values are too small to fill vectors.
constexpr int64_t kSmallestStep = 512, kFewestSmallSteps = 32, kLargestSmallValue = 16;
constexpr int64_t kShortArray = 1024;

bool fitsLanes(const Work& work, int64_t rowsEach) {
  return !work.callsKernels && work.largestVariable * rowsEach <= kLargestVariable &&
         work.state <= kLargestState && work.program * rowsEach <= kLongestProgram;
}

/// Several vectors side by side hide latency. A long step, or one with much state, has enough to do without.
int64_t lanesFor(const Work& work, int64_t tiles, int64_t rowsEach, const ParallelTarget& target) {
  int64_t vectors = 1, live = (2 * work.state * rowsEach + 3) * (work.hasDoubles ? 2 : 1);
  while (vectors < 4 && vectors * live <= target.registers && vectors * work.program * rowsEach <= 400 &&
         tiles >= 8 * vectors * target.lanes)
    vectors *= 2;
  return vectors * target.lanes;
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
      int64_t block = drawsPerBlock(op), inner = likelySize(shapeOf(op->getResult(0)).from(factor + 1));
      together = std::max(together, block / std::gcd(block, inner));
    }
  return together;
}

/// Each tile has its own copy of a sum over rows.
int64_t largestPartial(const Rows& rows) {
  int64_t largest = 0;
  for (Value output : rows.span->outputs())
    if (rows.isPartial(output))
      largest =
          std::max(largest, settledShape(output).isFull() ? likelySize(settledShape(output)) : INT32_MAX);
  return largest;
}

bool prefersLanes(const Work& work, const Rows& rows, int64_t together, const ParallelTarget& target) {
  bool hasEnough =
      rows.count < 0 ? together == 1 : rows.count >= together * target.lanes && rows.count % together == 0;
  return hasEnough && fitsLanes(work, together) && work.inWideRows < 0.8 * work.perRow &&
         largestPartial(rows) <= kLargestVariable;
}

/// Large enough for gemm or a kernel to pay, or else so small that the state stays in registers.
int64_t wideRows(const Work& work, int64_t count, const ParallelTarget& target) {
  int64_t likely = count < 0 ? kLikelyRows : count;
  int64_t inMemory = std::max<int64_t>(1, (work.callsKernels ? 4096 : 1024) / work.largestValue),
          rows = inMemory;
  if (work.hasLargeProducts)
    rows = inMemory = std::max<int64_t>(work.weights > kCachedBytes ? 64
                                        : likely >= 64              ? 16
                                                                    : 8,
                                        std::min<int64_t>(likely / kEnoughTiles, 64));
  else if (!work.callsKernels && work.inWideRows > work.perRow / 2 &&
           work.largestVariable == work.largestRow && work.largestRow <= 4 * target.lanes)
    rows = std::clamp(likely / 8, 4 * target.lanes / work.largestRow,
                      target.registers / 4 * target.lanes / work.largestRow);
  rows = std::min(rows, std::max(likely / 2, work.hasLargeProducts ? rows : inMemory / 4 + 1));
  // Equal tiles have static shapes.
  for (int64_t distance = 0; count > 0 && distance <= rows / 2; ++distance)
    for (int64_t near : {rows - distance, rows + distance})
      if (count % near == 0)
        return near;
  return inMemory;
}

bool overlap(const Rows& one, const Rows& other) {
  return llvm::any_of(one.axes, [&](auto entry) { return other.axisOf(entry.first) == entry.second; }) ||
         llvm::any_of(one.cuts, [&](auto entry) { return other.axisOf(*entry.first) == entry.second; });
}

/// Whether the tiles would repeat little work, and keep small sums, if these rows were split too.
bool paysAsFurtherAxis(const Rows& rows, ArrayRef<Split> chosen, const ParallelTarget& target) {
  for (Value output : rows.span->outputs()) {
    runtime::Shape shape = shapeOf(output);
    for (const Split& split : chosen)
      if (std::optional<int> axis = split.rows->axisOf(output))
        shape[*axis] = 1;
    if (rows.isPartial(output) && likelySize(shape) > kLargestVariable)
      return false;
  }
  // Each tile works out whole blocks of random numbers.
  if (rowsForDraws(rows) > 1 && rows.count >= 0 && rows.count < 16)
    return false;
  Work work(&rows, rows.span->ops[0]->getBlock(), target);
  rows.span->walk([&](Operation* op) { work.add(op); });
  return work.shared <= 2 * work.perRow;
}

int64_t cyclesOf(double work) { return std::min(work / 2, 1e12) + 1; }

} // namespace

int64_t drawsPerBlock(Operation* draws) { return 16 / sizeOf(dtypeOf(draws->getResult(0))); }

Tiling tilingFor(const Rows& rows, const ParallelTarget& target) {
  Work work(&rows, rows.span->ops[0]->getBlock(), target);
  rows.span->walk([&](Operation* op) { work.add(op); });
  int64_t count = rows.count < 0 ? kLikelyRows : rows.count, together = rowsForDraws(rows);
  bool mayBeMore = work.hasOpenLoops || rows.count < 0;
  if (work.perRow * count < kLeastWork / (mayBeMore ? 8 : 1) && work.inNarrowRows * count < kLeastNarrowWork)
    throw Obstacle{nullptr, "it has too little work to gain from a split"};
  // So few rows along the last axis are in registers already, several vectors side by side.
  if (work.inNarrowRows + work.inWideRows < work.perRow / 4 && count * work.largestRow <= 8 * target.lanes)
    throw Obstacle{nullptr, "it has too few rows to gain from a split"};

  Tiling tiling;
  if (prefersLanes(work, rows, together, target))
    tiling = {together, lanesFor(work, count / together, together, target)};
  else if (tiling.rows = wideRows(work, rows.count, target); rows.count >= 0 && count < 2 * tiling.rows)
    throw Obstacle{nullptr, "it has too few rows to gain from a split"};
  // Each turn of a thread repeats what all rows share. In lanes, that goes beside the vectors at little cost.
  int64_t tiles = std::max<int64_t>(tiling.lanes, 1);
  double own = work.perRow * tiling.rows * tiles;
  if (work.shared > (tiling.lanes > 0 ? 2 * own / target.lanes : own / 4))
    throw Obstacle{nullptr, "most of its work is not done row by row"};
  tiling.cycles =
      cyclesOf(std::max((own + work.shared) / target.lanes, 2 * kOpenLoopCycles * work.hasOpenLoops) / tiles);
  return tiling;
}

Tiling tilingOnGpu(const Rows& rows) {
  /// Each tile has its own term of a sum over rows.
  constexpr double kMostPartials = 1 << 27;
  if (rows.count >= 0 && rows.count < 2)
    throw Obstacle{nullptr, "it has too few rows to gain from a split"};
  for (Value output : rows.span->outputs())
    if (rows.isPartial(output) &&
        1.0 * likelySize(shapeOf(output)) * std::max(rows.count, kLikelyRows) > kMostPartials)
      throw Obstacle{nullptr, "its sums over rows are too large to be kept for each row"};
  int64_t together = rowsForDraws(rows);
  return {.rows = rows.count % together == 0 ? together : 1};
}

SmallVector<Split, 2> withFurtherAxes(Split first, ArrayRef<Split> others, scf::WhileOp loop,
                                      const ParallelTarget& target) {
  SmallVector<Split, 2> chosen{first};
  for (const Split& next : others) {
    SmallVector<Split, 2> wider = chosen;
    wider.push_back(next);
    auto state = llvm::find_if(loop.getResults(), [&](Value variable) {
      return llvm::all_of(wider, [&](const Split& split) { return split.rows->axisOf(variable); });
    });
    if (state == loop.getResults().end() ||
        llvm::any_of(chosen, [&](const Split& split) { return overlap(*split.rows, *next.rows); }) ||
        !paysAsFurtherAxis(*next.rows, chosen, target))
      continue;
    std::ranges::sort(wider, {}, [&](const Split& split) { return split.rows->axisOf(*state); });
    chosen = wider;
  }
  for (Split& outer : llvm::drop_end(chosen))
    outer.tiling.rows = 1;
  return chosen;
}

bool makesShortArrays(scf::WhileOp loop) {
  return anyOp(loop.getAfter(), [](Operation* op) {
    std::optional<Integers> length =
        is(op, Op::TensorListReserve) ? constantIntegers(op->getOperand(1)) : std::nullopt;
    return length && length->size() == 1 && length->front() <= kShortArray;
  });
}

std::optional<Tiling> tilingOfSteps(scf::WhileOp loop, const ParallelTarget& target, bool listsAreBuffers) {
  Work work(nullptr, loop.getAfterBody(), target);
  int64_t elements = 0;
  bool isSmall = true, hasLists = false;
  // The cycles of a step in one lane, and of one that has the vectors to itself.
  double inLanes = 0, alone = 0;
  loop.getAfter().walk([&](Operation* op) {
    double before = work.perRow, visits = work.add(op);
    int64_t size = 1;
    for (Value result : op->getResults()) {
      if (!isa<TensorType>(result.getType()))
        continue;
      size = shapeOf(result).isFull() ? std::min(likelySize(shapeOf(result)), kSmallestStep) : kSmallestStep;
      elements += isa<scf::WhileOp>(op) ? kSmallestStep : size;
      isSmall &= size <= kLargestSmallValue;
      bool isOutput = op->getParentOp() == loop && is(op, Op::TensorListSetItem);
      hasLists |= listsAreBuffers ? is(op, Op::TensorListAppendRows)
                                  : dtypeOf(result) == runtime::DType::Variant && !isOutput;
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
  if (hasLists || !fitsLanes(work, 1) || steps < target.lanes || inLanes >= alone)
    return Tiling{};
  // Fewer steps than lanes would run one by one.
  return Tiling{.lanes = lanesFor(work, count ? steps : 8 * target.lanes, 1, target),
                .cycles = work.hasOpenLoops ? 0 : cyclesOf(2 * inLanes)};
}

} // namespace tensorspool
