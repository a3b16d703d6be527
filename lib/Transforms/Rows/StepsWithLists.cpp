// A step of tf.map_fn may have arrays of its own, as an inner tf.scan has. Those call the runtime, which
// lanes cannot. So a copy of the loop gets buffers in their place, and runs in lanes. If that fails, the loop
// as it was runs on threads alone, and words the error.
#include "Regions.h"
#include "TileProgram.h"

namespace tensorspool {

using namespace mlir;

namespace {

bool carriesList(scf::WhileOp loop) {
  return llvm::any_of(loop.getResults(),
                      [](Value result) { return dtypeOf(result) == runtime::DType::Variant; });
}

/// Replaces the loop's span by the program of its one and only tile.
void useBuffers(scf::WhileOp loop, Place place) {
  Span span(loop);
  Rows all = Rows::asOne(span, loop.getResult(0));
  TileProgram program(Split{&all}, place);
  spool::ParallelOp region = program.region;
  SizeBuilder builder(span.ops.back());
  for (Value output : span.outputs())
    output.replaceUsesWithIf(program.resultFor(output, builder),
                             [&](OpOperand& use) { return !span.contains(use.getOwner()); });
  for (Operation* op : llvm::reverse(span.followers))
    op->moveAfter(span.ops.back());
  for (Operation* op : llvm::reverse(span.ops))
    op->erase();

  builder.setInsertionPoint(region);
  SmallVector<Value> arguments{builder.size(0)};
  llvm::append_range(arguments, region.getOutputs());
  region.getBody()->back().erase();
  IRRewriter(builder).inlineBlockBefore(region.getBody(), region, arguments);
  region.getFilled().replaceAllUsesWith(region.getOutputs());
  region.erase();
}

/// Null if some list cannot be a buffer.
scf::WhileOp copyWithBuffers(scf::WhileOp loop, Place place) {
  auto copy = cast<scf::WhileOp>(OpBuilder(loop).clone(*loop));
  try {
    while (true) {
      scf::WhileOp next;
      copy.getAfter().walk<WalkOrder::PreOrder>(
          [&](scf::WhileOp inner) { next = next || !carriesList(inner) ? next : inner; });
      if (!next)
        return copy;
      useBuffers(next, place);
    }
  } catch (const Obstacle&) {
    copy.erase();
    return nullptr;
  }
}

} // namespace

Operation* mapStepsWithLists(scf::WhileOp loop, const ParallelTarget& target, LoopPlan& plan) {
  auto hasList = [&](Operation* op) {
    return op != loop && isa<scf::WhileOp>(op) && carriesList(cast<scf::WhileOp>(op));
  };
  if (!anyOp(*loop, hasList))
    return nullptr;
  bool isForGpu = plan.place != Place::Cpu;
  std::optional<Tiling> tiling = isForGpu ? Tiling() : tilingOfSteps(loop, target, /*listsAreBuffers=*/true);
  scf::WhileOp copy = isForGpu || (tiling && tiling->lanes > 0) ? copyWithBuffers(loop, plan.place) : nullptr;
  if (!copy)
    return nullptr;

  SizeBuilder builder(loop);
  scf::IfOp branch = spool::createBranch(builder, loop.getLoc(), builder.truth(true), loop.getResultTypes());
  loop->replaceAllUsesWith(branch);
  for (auto [version, block] : {std::pair(copy, branch.thenBlock()), std::pair(loop, branch.elseBlock())}) {
    builder.setInsertionPointToEnd(block);
    version->moveBefore(scf::YieldOp::create(builder, loop.getLoc(), version.getResults()));
  }
  mapSteps(loop, Tiling(), plan);
  mapSteps(copy, *tiling, plan);

  auto region = cast<spool::ParallelOp>(plan.region);
  region.setRaises(false);
  region.setLeast(tiling->lanes);
  Operation* condition = branch.getCondition().getDefiningOp();
  branch->getBlock()->getOperations().splice(condition->getIterator(), branch.thenBlock()->getOperations(),
                                             branch.thenBlock()->begin(), std::next(region->getIterator()));
  condition->setOperand(0, region.getSucceeded());
  return branch;
}

} // namespace tensorspool
