// In a loop such as tf.map_fn's, each step only sets its own element of some new arrays, or appends its own
// rows. Those arrays become the outputs of a region, whose tiles are the steps.
#include "Regions.h"
#include "SizeBuilder.h"
#include "Tiling.h"
#include "tensorspool/Analysis/Loops.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

/// Whether generated code can put what the op writes straight into its place.
bool hasPlace(Operation* write) {
  Value item = write->getOperands().back();
  Shape shape = shapeOf(item);
  if (is(write, Op::TensorListSetItem))
    return shape.isFull() && !llvm::is_contained(shape, 0) && shape.rank() < runtime::kMaxRank;
  TensorType row = elementsOf(write->getResult(0));
  return !holdsObjects(dtypeOf(item)) && shape.rank() > 0 && row && row.hasStaticShape();
}

SmallVector<unsigned> arraysOf(scf::WhileOp loop) {
  return llvm::filter_to_vector(llvm::seq(loop.getNumResults()),
                                [&](unsigned each) { return !countsSteps(loop, each); });
}

} // namespace

bool canMapSteps(scf::WhileOp loop) {
  return hasIndependentSteps(loop) && !arraysOf(loop).empty() &&
         llvm::all_of(arraysOf(loop),
                      [&](unsigned variable) { return hasPlace(onlyUpdate(loop, variable)); });
}

void mapSteps(scf::WhileOp loop, const Tiling& tiling, LoopPlan& plan) {
  SmallVector<unsigned> written = arraysOf(loop);
  SizeBuilder builder(loop);
  Value steps = builder.binary(Op::Maximum, builder.asSize(stepCount(loop)), builder.size(0));
  SmallVector<Operation*> writes;
  SmallVector<Value> outputs;
  for (unsigned variable : written) {
    Operation* write = writes.emplace_back(onlyUpdate(loop, variable));
    Value item = write->getOperands().back();
    if (is(write, Op::TensorListAppendRows)) {
      outputs.push_back(
          spool::castTo(builder, loop.getInits()[variable], loop.getResult(variable).getType()));
      continue;
    }
    SmallVector<Value> dims{steps};
    for (int64_t dim : shapeOf(item))
      dims.push_back(builder.size(dim));
    outputs.push_back(builder.buffer(dtypeOf(item), dims));
  }
  auto region = spool::ParallelOp::create(builder, loop.getLoc(), builder.typeOf(DType::Bool, Shape()),
                                          ValueRange(outputs).getTypes(), steps, outputs, tiling.lanes, 0,
                                          tiling.cycles, /*raises=*/true);
  for (auto [variable, filled] : llvm::zip(written, region.getFilled())) {
    Value result = loop.getResult(variable), list = filled;
    if (dtypeOf(filled) != DType::Variant)
      list = createTf(builder, loop.getLoc(), Op::TensorListFromTensor, result.getType(),
                      {filled, loop.getInits()[variable].getDefiningOp()->getOperand(0)},
                      builder.typeOf("element_dtype", dtypeOf(filled)))
                 ->getResult(0);
    result.replaceAllUsesWith(list);
  }
  for (Value counter : loop.getResults())
    if (!counter.use_empty())
      counter.replaceAllUsesWith(builder.as(dtypeOf(counter), steps));

  Block* body = builder.createBlock(&region.getRegion(), {}, steps.getType(), loop.getLoc());
  SmallVector<Value> lists;
  for (BlockArgument variable : loop.getAfterArguments())
    if (!llvm::is_contained(written, variable.getArgNumber()))
      variable.replaceAllUsesWith(builder.as(dtypeOf(variable), body->getArgument(0)));
  loop.getYieldOp().erase();
  body->getOperations().splice(body->end(), loop.getAfterBody()->getOperations());
  for (auto [write, output] : llvm::zip(writes, outputs)) {
    Value inside = body->addArgument(output.getType(), output.getLoc());
    if (is(write, Op::TensorListAppendRows)) {
      write->setOperand(0, inside);
      lists.push_back(write->getResult(0));
      continue;
    }
    builder.setInsertionPoint(write);
    spool::StoreOp::create(builder, write->getLoc(), inside, write->getOperand(2), body->getArgument(0));
    write->erase();
  }
  builder.setInsertionPointToEnd(body);
  spool::YieldOp::create(builder, loop.getLoc(), lists);
  loop.erase();

  plan.region = region;
  plan.text = plan.textWithoutLanes = "its iterations are independent: they run on all threads";
  if (tiling.lanes > 0)
    plan.text = "its iterations are independent: " + std::to_string(tiling.lanes) +
                " at a time in SIMD lanes, on all threads";
}

} // namespace tensorspool
