#include "tensorspool/Transforms/Parallelize.h"

#include "Patterns.h"
#include "Rows/Regions.h"

namespace tensorspool {

using namespace mlir;

std::vector<LoopPlan> parallelize(func::FuncOp function, const ParallelTarget& target) {
  WithoutCasts plain(function);
  SmallVector<scf::WhileOp> loops;
  function.walk<WalkOrder::PreOrder>([&](scf::WhileOp loop) { loops.push_back(loop); });
  std::vector<LoopPlan> plans;
  DenseSet<Operation*> inRegions;
  for (auto [number, loop] : llvm::enumerate(loops)) {
    if (inRegions.contains(loop))
      continue;
    LoopPlan& plan = plans.emplace_back(tf::originOf(loop.getLoc()), number,
                                        target.places.empty() ? Place::Cpu : target.places[number]);
    auto takeIn = [&](Operation* root) { root->walk([&](scf::WhileOp inner) { inRegions.insert(inner); }); };
    try {
      if (plan.place == Place::WholeGpu)
        llvm::for_each(makeOneTile(loop, plan), takeIn);
      else if (mapSteps(loop, target, plan))
        takeIn(plan.region);
      else if (target.splitsRows)
        llvm::for_each(splitRows(loop, target, plan), takeIn);
      else
        plan.text = "splitting is switched off";
    } catch (const Obstacle& obstacle) {
      plan.text = obstacle.reason;
      if (obstacle.op) {
        plan.culprit = tf::originOf(obstacle.op->getLoc());
        plan.culprit->op = tfName(obstacle.op).empty() ? "A loop or a branch" : tfName(obstacle.op).str();
      }
    }
  }
  return plans;
}

} // namespace tensorspool
