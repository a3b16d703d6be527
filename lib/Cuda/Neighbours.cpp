// The ops on large tensors that feed a kernel, or take its results, run on the GPU too. So their tensors need
// no copy. Each run of such ops becomes a region of one tile, whose team is the whole grid.
#include "PlaceCopies.h"
#include "RegionKernel.h"
#include "tensorspool/Analysis/Failures.h"

#include <mlir/IR/IRMapping.h>

namespace tensorspool::cuda {

using namespace mlir;

namespace {

/// A smaller tensor is copied in less time than a launch takes.
constexpr int64_t kLeastElements = 1024;

bool isLarge(Value value) {
  int64_t count = isa<TensorType>(value.getType()) && !constantOf(value) ? elementCount(shapeOf(value)) : 0;
  return count < 0 || count >= kLeastElements;
}

class Neighbours {
public:
  Neighbours(ArrayRef<Operation*> regions, const ParallelTarget& target) : target_(target) {
    onGpu_.insert_range(regions);
  }

  void takeIn(Block& block) {
    for (Operation& op : block) {
      for (Region& region : regionsToVisit(&op))
        takeIn(region.front());
      if (suits(&op) &&
          llvm::any_of(op.getOperands(), [&](Value each) { return isLarge(each) && comesFromGpu(each); }))
        onGpu_.insert(&op);
    }
    for (Operation& op : llvm::reverse(block))
      if (suits(&op) && !isView(&op) &&
          llvm::any_of(op.getResults(), [&](Value each) { return isLarge(each) && goesToGpu(each); }))
        onGpu_.insert(&op);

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

  bool suits(Operation* op) const {
    return is(op, Family::Elementwise, Family::Math, Family::Reduction, Family::Layout, Family::Indexing) &&
           !is(op, Op::Const, Trait::ReadsOnlyShape) && effectOf(op) == Effect::None &&
           target_.isInline(op) &&
           llvm::all_of(op->getResults(), [](Value result) { return shapeOf(result).isFull(); });
  }

  /// Whether nobody could tell that it has run before ops that stand in front of it.
  static bool canComeFirst(Operation* op) {
    return is(op, Op::Const) || isView(op) || isa<spool::BufferOp>(op) ||
           (!tfName(op).empty() && effectOf(op) == Effect::None && cannotFail(op));
  }

  bool comesFromGpu(Value value) const {
    Operation* source = uncast(value).getDefiningOp();
    if (auto branch = dyn_cast_if_present<scf::IfOp>(source))
      return comesFromGpu(branch.thenYield().getOperand(cast<OpResult>(uncast(value)).getResultNumber()));
    return onGpu_.contains(source);
  }

  bool goesToGpu(Value value) const {
    return llvm::any_of(value.getUsers(), [&](Operation* user) {
      if (isView(user) && !is(user, Trait::ReadsOnlyShape))
        return goesToGpu(user->getResult(0));
      return onGpu_.contains(user) || onGpu_.contains(user->getParentOfType<spool::ParallelOp>());
    });
  }

  void makeKernel(ArrayRef<Operation*> run) {
    if (llvm::all_of(run, onlyReshapes))
      return;
    SmallVector<Value> results, buffers;
    OpBuilder builder(run.back());
    Location location = run.back()->getLoc();
    for (Operation* op : run)
      for (Value result : op->getResults())
        if (!llvm::all_of(result.getUsers(),
                          [&](Operation* user) { return llvm::is_contained(run, user); })) {
          results.push_back(result);
          buffers.push_back(spool::BufferOp::create(builder, location, result.getType(), ValueRange()));
        }
    Value one = createConstant(builder, location,
                               runtime::Tensor::ofIntegers(runtime::DType::Int64, {}, Integers{1}));
    auto region = spool::ParallelOp::create(builder, location, RankedTensorType::get({}, builder.getI1Type()),
                                            ValueRange(buffers).getTypes(), one, buffers, 0, 0, 0);
    Block* body = builder.createBlock(&region.getRegion(), {}, one.getType(), location);
    IRMapping copies;
    for (Operation* op : run)
      builder.clone(*op, copies);
    for (Value result : results)
      spool::StoreOp::create(builder, location, body->addArgument(result.getType(), location),
                             copies.lookup(result), nullptr);
    spool::YieldOp::create(builder, location, ValueRange());
    try {
      kernels.emplace_back(region, RegionKernel(region, RegionKernel::Tile::Ops));
    } catch (const runtime::Error& error) {
      if (error.code != runtime::Code::Unimplemented)
        throw;
      region.erase();
      for (Value buffer : buffers)
        buffer.getDefiningOp()->erase();
      for (Operation* op : run)
        onGpu_.erase(op);
      return;
    }
    onGpu_.insert(region);

    builder.setInsertionPointAfter(region);
    scf::IfOp branch =
        spool::createBranch(builder, location, region.getSucceeded(), region.getFilled().getTypes());
    branch->setAttr(spool::kRareElse, builder.getUnitAttr());
    for (Operation* op : run)
      op->moveBefore(branch.elseBlock(), branch.elseBlock()->end());
    for (auto [old, result] : llvm::zip(results, branch.getResults()))
      old.replaceUsesWithIf(result, [&](OpOperand& use) { return !branch->isAncestor(use.getOwner()); });
    builder.setInsertionPointToEnd(branch.thenBlock());
    scf::YieldOp::create(builder, location, region.getFilled());
    builder.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(builder, location, results);
  }

  const ParallelTarget& target_;
  DenseSet<Operation*> onGpu_;
};

} // namespace

SmallVector<std::pair<Operation*, RegionKernel>, 0>
takeInNeighbours(func::FuncOp function, ArrayRef<Operation*> regions, const ParallelTarget& target) {
  Neighbours neighbours(regions, target);
  neighbours.takeIn(function.front());
  return std::move(neighbours.kernels);
}

} // namespace tensorspool::cuda
