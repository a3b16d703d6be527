#include "tensorspool/Transforms/Parallelize.h"

#include "Patterns.h"
#include "Rows/Regions.h"
#include "tensorspool/Analysis/Sharing.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// A region reads its variables once, so a loop in it that waits for a write would never end.
void requireNoEndByVariable(scf::WhileOp loop) {
  llvm::SetVector<Operation*> sources;
  auto addSourcesOf = [&](Operation* op) {
    for (Value operand : op->getOperands())
      if (Operation* source = operand.getDefiningOp(); source && source->getNumRegions() == 0)
        sources.insert(source);
  };
  loop.getBefore().walk(addSourcesOf);
  loop.getAfter().walk(addSourcesOf);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (sources[next]->hasAttr(kEndsLoop) && intAttribute(sources[next], kLoopsLeft) > 0)
      throw Obstacle{sources[next],
                     "reads a variable that ends the loop, and another thread may assign to it"};
    addSourcesOf(sources[next]);
  }
}

/// Returns the ops that now hold the loop, or its copies.
SmallVector<Operation*> makeRegion(scf::WhileOp loop, const ParallelTarget& target, LoopPlan& plan) {
  requireNoEndByVariable(loop);
  if (plan.place == Place::WholeGpu)
    return makeOneTile(loop, plan);
  if (canMapSteps(loop)) {
    if (Operation* branch = mapStepsWithLists(loop, target, plan))
      return {branch};
    if (std::optional<Tiling> tiling = plan.place == Place::Cpu ? tilingOfSteps(loop, target) : Tiling()) {
      mapSteps(loop, *tiling, plan);
      return {plan.region};
    }
  }
  if (!target.splitsRows)
    throw Obstacle{nullptr, "splitting is switched off"};
  return splitRows(loop, target, plan);
}

/// A region of one tile gains nothing from threads, but its arrays are plain buffers.
SmallVector<Operation*> makeOneTileIfFaster(scf::WhileOp loop) {
  // Unless it is split, a loop has to see other threads' writes.
  if (loop->getParentOfType<scf::WhileOp>() || !makesShortArrays(loop) ||
      anyOp(*loop->getParentOfType<func::FuncOp>(),
            [](Operation* op) { return effectOf(op) != Effect::None; }))
    return {};
  try {
    LoopPlan plan;
    SmallVector<Operation*> ops = makeOneTile(loop, plan);
    cast<spool::ParallelOp>(plan.region).setLeast(1);
    return ops;
  } catch (const Obstacle&) {
    return {};
  }
}

} // namespace

std::vector<LoopPlan> parallelize(func::FuncOp function, const ParallelTarget& target) {
  WithoutCasts plain(function);
  SmallVector<scf::WhileOp> loops;
  function.walk<WalkOrder::PreOrder>([&](scf::WhileOp loop) { loops.push_back(loop); });
  std::vector<LoopPlan> plans;
  DenseSet<Operation*> inRegions;
  auto takeIn = [&](Operation* root) { root->walk([&](scf::WhileOp inner) { inRegions.insert(inner); }); };
  for (auto [number, loop] : llvm::enumerate(loops)) {
    if (inRegions.contains(loop))
      continue;
    LoopPlan& plan = plans.emplace_back(tf::originOf(loop.getLoc()), number,
                                        target.places.empty() ? Place::Cpu : target.places[number]);
    try {
      llvm::for_each(makeRegion(loop, target, plan), takeIn);
    } catch (const Obstacle& obstacle) {
      plan.text = obstacle.reason;
      if (obstacle.op) {
        plan.culprit = tf::originOf(obstacle.op->getLoc());
        plan.culprit->op = tfName(obstacle.op).empty() ? "A loop or a branch" : tfName(obstacle.op).str();
      }
    }
  }
  // Only where no inner loop has been split, or a span would have a region in it.
  for (const LoopPlan& plan : plans)
    if (!plan.region && target.places.empty() && target.splitsRows && !inRegions.contains(loops[plan.number]))
      llvm::for_each(makeOneTileIfFaster(loops[plan.number]), takeIn);
  return plans;
}

} // namespace tensorspool
