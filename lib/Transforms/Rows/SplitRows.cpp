// Turns "for each step, over all rows" into "for each tile of rows, all steps":
//
//     %succeeded, %filled = spool.parallel %tiles, %buffer { the program of one tile }
//     %result = scf.if %succeeded { %filled } else { the loop as it was }
//
// The inputs stay as they are until the region has succeeded. If any tile fails, the unsplit loop runs, and
// raises the error that TensorFlow would have met first.
#include "Regions.h"
#include "TileProgram.h"

namespace tensorspool {

using namespace mlir;

namespace {

std::string describe(const Rows& rows, const Tiling& tiling) {
  const ListFamily* family = rows.span->familyOf(rows.seed);
  std::ostringstream text;
  text << "split along axis " << *rows.axisOf(rows.seed) << " of its "
       << (family ? "array elements" : "loop variable") << " of shape "
       << (family ? tf::shapeOf(family->item) : shapeOf(rows.seed)) << ": ";
  if (tiling.lanes > 0)
    text << tiling.rows * tiling.lanes << " rows at a time in SIMD lanes, on all threads";
  else
    text << "each thread takes " << tiling.rows << (tiling.rows == 1 ? " row" : " rows")
         << " at a time through the whole loop";
  if (!rows.ownExits.empty())
    text << "; rows that have finished stop early";
  if (!rows.partial.empty())
    text << "; sums over rows are added at the end";
  return text.str();
}

std::unique_ptr<TileProgram> buildOrUndo(ArrayRef<Split> splits, Place place,
                                         function_ref<void(spool::ParallelOp)> accept = {}) {
  Operation *last = splits[0].rows->span->ops.back(), *earlier = last->getPrevNode();
  try {
    auto program = std::make_unique<TileProgram>(splits, place);
    simplifySweeps(program->region);
    if (accept)
      accept(program->region);
    return program;
  } catch (...) {
    while (last->getPrevNode() != earlier)
      last->getPrevNode()->erase();
    throw;
  }
}

void fallBackOnSpan(const Span& span, const TileProgram& program) {
  SmallVector<Value> outputs = span.outputs();
  SizeBuilder builder(span.ops.back());
  scf::IfOp branch = spool::createBranch(builder, builder.location, program.region->getResult(0),
                                         ValueRange(outputs).getTypes());
  if (!program.speculates)
    branch->setAttr(spool::kRareElse, builder.getUnitAttr());
  for (Operation* op : llvm::reverse(span.followers))
    op->moveAfter(branch);
  for (Operation* op : span.ops)
    op->moveBefore(branch.elseBlock(), branch.elseBlock()->end());
  for (auto [old, result] : llvm::zip(outputs, branch.getResults()))
    old.replaceUsesWithIf(result, [&](OpOperand& use) { return !branch->isAncestor(use.getOwner()); });
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, builder.location, outputs);
  builder.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(builder, builder.location, llvm::map_to_vector(outputs, [&](Value output) {
                         return program.resultFor(output, builder);
                       }));
}

SmallVector<Operation*> splitSpan(const Span& span, scf::WhileOp loop, const ParallelTarget& target,
                                  LoopPlan& plan) {
  SmallVector<Rows, 2> axes = findRows(loop, span);
  SmallVector<Split> choices;
  std::optional<Obstacle> first;
  for (const Rows& rows : axes) {
    try {
      choices.emplace_back(&rows, plan.place == Place::Cpu ? tilingFor(rows, target) : tilingOnGpu(rows));
    } catch (const Obstacle& obstacle) {
      first = first.value_or(obstacle);
    }
  }
  SmallVector<SmallVector<Split, 2>> tries;
  for (const Split& choice : choices) {
    if (plan.place != Place::Cpu)
      if (SmallVector<Split, 2> several = withFurtherAxes(choice, choices, loop, target); several.size() > 1)
        tries.push_back(several);
    tries.push_back({choice});
  }
  for (ArrayRef<Split> splits : tries) {
    try {
      std::unique_ptr<TileProgram> program = buildOrUndo(splits, plan.place);
      plan.region = program->region;
      plan.rows = splits.back().tiling.rows;
      plan.text = describe(*splits[0].rows, splits[0].tiling);
      fallBackOnSpan(span, *program);
      return span.ops;
    } catch (const Obstacle& obstacle) {
      first = obstacle;
    }
  }
  throw Obstacle(*first);
}

} // namespace

SmallVector<Operation*> splitRows(scf::WhileOp loop, const ParallelTarget& target, LoopPlan& plan) {
  if (plan.place == Place::Cpu)
    return splitSpan(Span(loop), loop, target, plan);
  // A formula of the loop's results then costs no pass over the GPU's memory, and a sum of them next to none.
  auto follows = [&](Operation* op) {
    return is(op, Family::Elementwise, Family::Reduction) && target.isInline(op);
  };
  try {
    return splitSpan(Span(loop, /*takesSiblings=*/true, follows), loop, target, plan);
  } catch (const Obstacle&) {
    return splitSpan(Span(loop, /*takesSiblings=*/true), loop, target, plan);
  }
}

SmallVector<Operation*> makeOneTile(scf::WhileOp loop, LoopPlan& plan) {
  if (loop.getNumResults() == 0)
    throw Obstacle{nullptr, "it has no loop variables"};
  Span span(loop, /*takesSiblings=*/plan.place != Place::Cpu);
  Rows all = Rows::asOne(span, loop.getResult(0));
  std::unique_ptr<TileProgram> program = buildOrUndo(Split{&all}, plan.place);
  plan.region = program->region;
  fallBackOnSpan(span, *program);
  return span.ops;
}

void makeOneTile(ArrayRef<Operation*> ops, function_ref<void(spool::ParallelOp)> accept) {
  Span span(ops);
  Rows all = Rows::asOne(span, ops.back()->getResult(0));
  fallBackOnSpan(span, *buildOrUndo(Split{&all}, Place::WholeGpu, accept));
}

} // namespace tensorspool
