// A step that runs again must not read a variable again, so the rows that it gathered would be kept for every
// step. If the loop changes no variable, they can be gathered again from one read before the loop.
#include "Patterns.h"
#include "tensorspool/Analysis/Sharing.h"
#include "tensorspool/Analysis/Tapes.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

void rewrite(scf::WhileOp loop) {
  DenseMap<Value, Value> reads;
  for (Operation* op : opsIn(loop, Op::ResourceGather, Op::ResourceGatherNd)) {
    TensorType held = tf::heldType(op->getOperand(0).getType());
    if (!held || op->hasAttr(kPolls) || op->hasAttr(kEachStep) || intAttribute(op, "batch_dims") != 0 ||
        !loop.isDefinedOutsideOfLoop(op->getOperand(0)))
      continue;
    TfBuilder builder(op);
    DType dtype = dtypeOf(op->getResult(0));
    Value& table = reads[op->getOperand(0)];
    if (OpBuilder before(loop); !table)
      table = createTf(before, op->getLoc(), Op::ReadVariableOp, held, op->getOperand(0),
                       {builder.typeOf("dtype", dtype), {tf::kStateful, builder.getUnitAttr()}})
                  ->getResult(0);
    Value rows = is(op, Op::ResourceGather)
                     ? builder.at(table, op->getOperand(1))
                     : builder.make(Op::GatherNd, dtype, {table, op->getOperand(1)},
                                    {builder.typeOf("Tparams", dtype),
                                     builder.typeOf("Tindices", dtypeOf(op->getOperand(1))),
                                     {"bad_indices_policy", builder.getStringAttr("")}});
    rows.setType(op->getResult(0).getType());
    op->getResult(0).replaceAllUsesWith(rows);
    op->erase();
  }
}

} // namespace

void gatherFromOneRead(func::FuncOp function) {
  if (gradientMemoryOf(function) == 0)
    return;
  WithoutCasts plain(function);
  function.walk<WalkOrder::PreOrder>([](scf::WhileOp loop) {
    if (needsCheckpoints(loop) && !mayWriteVariables(loop))
      rewrite(loop);
  });
}

} // namespace tensorspool
