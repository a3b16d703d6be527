// How many threads a tile gets.
#include "RegionKernel.h"

namespace tensorspool::cuda {

using namespace mlir;

namespace {

/// A row has a thread to itself while it has no more numbers than this, and no axis that fills half a warp.
constexpr int64_t kMostOfThread = 64, kSmallestGroup = 16;
constexpr int64_t kLargestGroup = 256;
/// A loop whose tensors are no larger gets one block, whose barriers cost far less than the grid's.
constexpr int64_t kMostOfBlock = 2048, kLargestBlock = 512;
/// One block would take longer over a larger matrix than the grid over its barriers.
constexpr int64_t kMostReadByBlock = 1 << 16;
constexpr int64_t kThreadsOfGpu = 1 << 17;
constexpr double kLeastSpeedUp = 3;
/// Guesses at a size that only the run knows, and at the length of a loop.
constexpr int64_t kLikelyDim = 128, kLikelySteps = 16;

double likelyElements(Value value) {
  double elements = 1;
  for (int64_t dim : shapeOf(value))
    elements *= dim < 0 ? kLikelyDim : dim;
  return std::min(elements, 1e15);
}

/// Whether the value is a formula of a whole array. Its length is then that of a loop, and no width.
bool comesFromArray(Value value) {
  SetVector<Operation*> sources;
  sources.insert(value.getDefiningOp());
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation* op = sources[next];
    if (isa_and_present<spool::BufferOp>(op) ||
        (isa_and_present<spool::CutOp>(op) && llvm::any_of(op->getUsers(), llvm::IsaPred<spool::ClaimOp>)))
      return true;
    if (op && op->getNumRegions() == 0 && !isa<spool::LoadOp>(op) && op->getParentOfType<spool::ParallelOp>())
      for (Value operand : op->getOperands())
        sources.insert(operand.getDefiningOp());
  }
  return false;
}

/// How many numbers a tile has to work on at once. Other values mostly fuse into the loops over these.
struct Width {
  explicit Width(spool::ParallelOp region) {
    region.getRegion().walk([&](Operation* op) {
      bool isInLoop = op->getParentOfType<scf::WhileOp>() != region->getParentOfType<scf::WhileOp>();
      if (auto loop = dyn_cast<scf::WhileOp>(op)) {
        llvm::for_each(loop.getYieldOp().getOperands(), [&](Value next) { addVariable(next); });
      } else if (is(op, Family::Product)) {
        add(op->getResult(0));
        for (Value factor : op->getOperands().take_front(isInLoop ? 2 : 0))
          read = std::max(read, elementCount(shapeOf(factor)));
      } else if (auto store = dyn_cast<spool::StoreOp>(op);
                 store && store.getIndex() && (isInLoop || !comesFromArray(store.getItem()))) {
        add(store.getItem());
      } else if (is(op, Op::TopKV2)) {
        add(op->getOperand(0));
      } else if (is(op, Family::Reduction) && (isInLoop || !comesFromArray(op->getOperand(0)))) {
        if (!shapeOf(op->getOperand(0)).isFull())
          add(op->getOperand(0));
        reduced = std::max(reduced, elementCount(shapeOf(op->getOperand(0))));
      }
    });
    // A narrow state may be what a long sum gives.
    if (size <= kMostOfThread && longestAxis < kSmallestGroup && reduced > 4 * kMostOfThread)
      size = longestAxis = reduced;
  }

  /// Of one that is updated in place, a step works only on the part that it changes.
  void addVariable(Value next) {
    Operation* update = uncast(next).getDefiningOp();
    if (is(update, Trait::UpdatesFirst) && elementCount(shapeOf(next)) != 1) {
      add(update->getOperands().back());
      if (uncast(update->getOperand(0)).getDefiningOp())
        addVariable(update->getOperand(0));
    } else {
      add(next);
    }
  }

  void add(Value value) {
    for (int64_t dim : shapeOf(value))
      longestAxis = std::max(longestAxis, dim < 0 ? kLikelyDim : dim);
    size = std::max<int64_t>(size, likelyElements(value));
    isKnown &= shapeOf(value).isFull();
  }

  int64_t size = 1, longestAxis = 1;
  /// The largest operand of a reduction, and of a product in a loop.
  int64_t reduced = 1, read = 1;
  bool isKnown = true;
};

/// How many times as fast a tile would run with that many threads as with one.
double speedUpBy(int team, spool::ParallelOp region) {
  double alone = 1, together = 1;
  region.getRegion().walk([&](Operation* op) {
    if (tfName(op).empty() || op->getNumResults() == 0 || is(op, Op::Const) ||
        traitsOf(op).cost == Cost::Free)
      return;
    double visits = 1, elements = likelyElements(
                           is(op, Family::Reduction, Family::Search) ? op->getOperand(0) : op->getResult(0));
    for (Operation* around = op; around != region; around = around->getParentOp())
      visits *= isa<scf::WhileOp>(around) ? kLikelySteps : 1;
    // A product has many terms for each element.
    visits *= is(op, Family::Product) ? kLikelySteps : 1;
    alone += visits * elements;
    together += visits * std::ceil(elements / team);
  });
  return alone / together;
}

} // namespace

int teamSizeFor(spool::ParallelOp region, RegionKernel::Tile tile) {
  if (tile == RegionKernel::Tile::Ops)
    return KernelImage::kWholeGrid;
  Width width(region);
  if (tile == RegionKernel::Tile::WholeLoop) {
    if (std::max(width.reduced, width.read) > kMostReadByBlock)
      return KernelImage::kWholeGrid;
    if (width.isKnown && width.size < kLargestGroup)
      refuse("its tensors are too small to keep a GPU busy");
    return width.isKnown && width.size <= kMostOfBlock
               ? std::min<int64_t>(llvm::alignTo(width.size, kWarp), kLargestBlock)
               : KernelImage::kWholeGrid;
  }
  if (width.size <= kMostOfThread && width.longestAxis < kSmallestGroup)
    return 1;
  int team = width.size <= kSmallestGroup
                 ? kSmallestGroup
                 : std::min<int64_t>(llvm::alignTo(width.size, kWarp), kLargestGroup);
  // All threads of a group do its scalar work. That costs little until the groups fill the GPU.
  std::optional<Integers> tiles = constantIntegers(region.getTiles());
  bool fillsGpu = tiles && tiles->front() >= kThreadsOfGpu / team && width.size <= kMostOfThread;
  return speedUpBy(team, region) < (fillsGpu ? team / 4.0 : kLeastSpeedUp) ? 1 : team;
}

} // namespace tensorspool::cuda
