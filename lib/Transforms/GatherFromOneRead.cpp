// A step that runs again must not read a variable again, so the rows that it gathered would be kept for every
// step. If the loop changes no variable, they can be gathered again from one read before the loop.
#include "Casts.h"
#include "TfBuilder.h"
#include "tensorspool/Analysis/Tapes.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Transforms/Gradients.h"
#include "tensorspool/Transforms/MarkPolls.h"

#include <mlir/IR/TypeUtilities.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

void rewrite(scf::WhileOp loop) {
  SmallVector<Operation*> gathers;
  WalkResult writes = loop.walk([&](Operation* op) {
    bool hasHandles =
        llvm::any_of(op->getOperands(), [](Value value) { return dtypeOf(value) == DType::Resource; });
    if (isUnrepeatable(op) && (!kernelFor(op) || (hasHandles && effectOf(op) == Effect::ChangesState)))
      return WalkResult::interrupt();
    if (llvm::is_contained({"ResourceGather", "ResourceGatherNd"}, tfName(op)) && !op->hasAttr(kPolls) &&
        !op->hasAttr(kEachStep) && intAttribute(op, "batch_dims") == 0 &&
        loop.isDefinedOutsideOfLoop(op->getOperand(0)))
      gathers.push_back(op);
    return WalkResult::advance();
  });
  if (writes.wasInterrupted())
    return;
  DenseMap<Value, Value> reads;
  for (Operation* op : gathers) {
    auto held = cast<tf::ResourceType>(getElementTypeOrSelf(op->getOperand(0))).getSubtypes();
    if (held.size() != 1)
      continue;
    TfBuilder builder(op);
    DType dtype = dtypeOf(op->getResult(0));
    Value& table = reads[op->getOperand(0)];
    if (OpBuilder before(loop); !table)
      table = createTf(before, op->getLoc(), "ReadVariableOp", held[0], op->getOperand(0),
                       {builder.typeOf("dtype", dtype), {tf::kStateful, builder.getUnitAttr()}})
                  ->getResult(0);
    Value rows = tfName(op) == "ResourceGather"
                     ? builder.at(table, op->getOperand(1))
                     : builder.make("GatherNd", dtype, {table, op->getOperand(1)},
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
    if (needsCheckpoints(loop))
      rewrite(loop);
  });
}

} // namespace tensorspool
