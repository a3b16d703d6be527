// The ops on large tensors that feed a kernel, or take its results, run on the GPU too. So their tensors need
// no copy. Each run of such ops becomes a region of one tile, whose team is the whole grid.
#include "PlaceCopies.h"
#include "RegionKernel.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Native/Emit.h"

namespace tensorspool::cuda {

using namespace mlir;

namespace {

/// A smaller tensor is copied in less time than a launch takes.
constexpr uint64_t kLeastElements = 1024;

/// A size that only the run knows counts as the largest.
uint64_t elementsIn(Value value) {
  return isa<TensorType>(value.getType()) ? elementCount(shapeOf(value)) : 0;
}

bool isLarge(Value value) { return !constantOf(value) && elementsIn(value) >= kLeastElements; }

/// Whether it is a variable's value, or mostly made of one, as its transpose is.
bool isWeights(Value value) {
  Operation* op = value.getDefiningOp();
  while (op && op->getNumOperands() > 0 && op->getNumRegions() == 0 && !is(op, Op::ReadVariableOp))
    op = llvm::max_element(
             op->getOpOperands(),
             [](OpOperand& a, OpOperand& b) { return elementsIn(a.get()) < elementsIn(b.get()); })
             ->get()
             .getDefiningOp();
  return is(op, Op::ReadVariableOp);
}

/// A variable is copied to the GPU at each call, which takes longer than the CPU needs to read it.
bool takesLargeWeights(Operation* op) {
  constexpr int64_t kMostWeights = 1 << 16;
  int64_t most =
      std::max(kMostWeights, op->getNumResults() > 0 ? elementCount(shapeOf(op->getResult(0))) : 0);
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return elementCount(shapeOf(operand)) > most && isWeights(operand);
  });
}

class Neighbours {
public:
  explicit Neighbours(ArrayRef<Operation*> regions) : onGpu_(llvm::from_range, regions) {}

  void takeIn(Block& block) {
    for (Operation& op : block) {
      for (Region& region : regionsToVisit(&op))
        takeIn(region.front());
      followData(&op);
    }
    for (Operation& op : llvm::reverse(block))
      if (suits(&op) && !isView(&op) &&
          llvm::any_of(op.getResults(), [&](Value each) { return isLarge(each) && goesToGpu(each); }))
        onGpu_.insert(&op);
    for (Operation& op : block)
      followData(&op);

    SmallVector<Operation*> run;
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      auto isOfRun = [&](Value value) { return llvm::is_contained(run, value.getDefiningOp()); };
      if (suits(op) && !isView(op) && (onGpu_.contains(op) || llvm::any_of(op->getOperands(), isOfRun)))
        run.push_back(op);
      else if (!canComeFirst(op) || llvm::any_of(op->getOperands(), isOfRun))
        makeKernel(std::exchange(run, {}));
    }
  }

  SmallVector<std::pair<Operation*, RegionKernel>, 0> kernels;

private:
  /// One copy before a loop of the CPU's costs less than a launch at each of its steps.
  void followData(Operation* op) {
    if (suits(op) && llvm::any_of(op->getOperands(), [&](Value each) {
          return isLarge(each) && comesFromGpu(each) && !loopInvariantTo(each, op);
        }))
      onGpu_.insert(op);
  }

  /// Not the code that runs where a kernel has failed.
  MutableArrayRef<Region> regionsToVisit(Operation* op) const {
    if (isa<spool::ParallelOp>(op))
      return {};
    return op->getRegions().drop_back(isFallback(op));
  }

  bool isFallback(Operation* op) const {
    Operation* truth = isa<scf::IfOp>(op) ? op->getOperand(0).getDefiningOp() : nullptr;
    Operation* source = truth ? truth->getOperand(0).getDefiningOp() : nullptr;
    return isa_and_present<spool::ParallelOp>(source) && onGpu_.contains(source);
  }

  static bool suits(Operation* op) {
    return is(op, Family::Elementwise, Family::Math, Family::Reduction, Family::Product, Family::Layout,
              Family::Indexing, Family::Search) &&
           !is(op, Op::Const, Trait::ReadsOnlyShape) && effectOf(op) == Effect::None &&
           native::hasFormForTeam(op) && !takesLargeWeights(op) &&
           llvm::all_of(op->getResults(), [](Value result) { return shapeOf(result).hasRank(); });
  }

  /// Whether nobody could tell that it has run before ops that stand in front of it.
  static bool canComeFirst(Operation* op) {
    return is(op, Op::Const) || isView(op) || isa<spool::BufferOp>(op) ||
           (is(op, Family::Variable) && effectOf(op) == Effect::ReadsState) ||
           (!tfName(op).empty() && effectOf(op) == Effect::None && cannotFail(op));
  }

  bool comesFromGpu(Value value) const {
    Operation* source = uncast(value).getDefiningOp();
    if (auto branch = dyn_cast_if_present<scf::IfOp>(source))
      return comesFromGpu(branch.thenYield().getOperand(cast<OpResult>(uncast(value)).getResultNumber()));
    return isa_and_present<spool::CutOp>(source) ? comesFromGpu(source->getOperand(0))
                                                 : onGpu_.contains(source);
  }

  bool goesToGpu(Value value) const {
    return llvm::any_of(value.getUsers(), [&](Operation* user) {
      if (isView(user) && !is(user, Trait::ReadsOnlyShape))
        return goesToGpu(user->getResult(0));
      return onGpu_.contains(user) || onGpu_.contains(user->getParentOfType<spool::ParallelOp>());
    });
  }

  bool tryKernel(ArrayRef<Operation*> run) {
    try {
      makeOneTile(run, [&](spool::ParallelOp region) {
        kernels.emplace_back(region, RegionKernel(region, RegionKernel::Tile::Ops));
        onGpu_.insert(region);
      });
      return true;
    } catch (const runtime::Error& error) {
      if (error.code != runtime::Code::Unimplemented)
        throw;
      return false;
    } catch (const Obstacle&) { // A size that is not known in advance.
      return false;
    }
  }

  void makeKernel(ArrayRef<Operation*> run) {
    if (llvm::all_of(run, onlyReshapes) ||
        llvm::none_of(run, [&](Operation* op) { return onGpu_.contains(op); }))
      return;
    if (tryKernel(run))
      return;
    // Most often, one op is at fault.
    if (run.size() == 1)
      return void(onGpu_.erase(run[0]));
    makeKernel(run.take_front(run.size() / 2));
    makeKernel(run.drop_front(run.size() / 2));
  }

  DenseSet<Operation*> onGpu_;
};

} // namespace

SmallVector<std::pair<Operation*, RegionKernel>, 0> takeInNeighbours(func::FuncOp function,
                                                                     ArrayRef<Operation*> regions) {
  Neighbours neighbours(regions);
  neighbours.takeIn(function.front());
  return std::move(neighbours.kernels);
}

} // namespace tensorspool::cuda
