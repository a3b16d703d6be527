#include "Patterns.h"

#include "tensorspool/Analysis/Arrays.h"

namespace tensorspool {

using namespace mlir;

WithoutCasts::WithoutCasts(func::FuncOp function) : function_(function) {
  function.walk([](spool::CastOp cast) {
    cast.replaceAllUsesWith(cast.getInput());
    cast.erase();
  });
}

WithoutCasts::~WithoutCasts() {
  Operation* exit = function_.front().getTerminator();
  function_.setType(FunctionType::get(function_.getContext(), function_.front().getArgumentTypes(),
                                      exit->getOperandTypes()));
  function_.walk([](Operation* op) {
    if (!isa<scf::WhileOp, scf::YieldOp>(op))
      return;
    OpBuilder builder(op);
    Operation* owner = isa<scf::WhileOp>(op) ? op : op->getParentOp();
    for (auto [operand, type] : llvm::zip(op->getOpOperands(), owner->getResultTypes()))
      operand.set(spool::castTo(builder, operand.get(), type));
  });
}

void forgetItems(Value list) {
  Type variant = tf::elementType(list.getContext(), runtime::DType::Variant);
  for (Value version : versionsOf(list))
    version.setType(cast<TensorType>(version.getType()).clone(variant));
}

void endUnless(scf::WhileOp loop, function_ref<Value(TfBuilder&)> makeFlag) {
  scf::ConditionOp end = loop.getConditionOp();
  Block* before = loop.getBeforeBody();
  Location location = loop.getLoc();
  TfBuilder builder(&before->front());
  Value goesOn = makeFlag(builder);
  auto yieldFlag = [&](Block* block, bool flag) {
    builder.setInsertionPointToEnd(block);
    runtime::Tensor value(runtime::DType::Bool, {});
    *value.data<bool>() = flag;
    scf::YieldOp::create(builder, location, createConstant(builder, location, value));
  };
  scf::IfOp outer = spool::createBranch(builder, location, goesOn, goesOn.getType());
  outer.thenBlock()->getOperations().splice(outer.thenBlock()->end(), before->getOperations(),
                                            std::next(outer->getIterator()), end->getIterator());
  yieldFlag(outer.elseBlock(), false);
  builder.setInsertionPointToEnd(outer.thenBlock());
  auto own = scf::IfOp::create(builder, location, goesOn.getType(), end.getCondition(), /*addThenBlock=*/true,
                               /*addElseBlock=*/true);
  scf::YieldOp::create(builder, location, own.getResults());
  yieldFlag(own.thenBlock(), true);
  yieldFlag(own.elseBlock(), false);
  builder.setInsertionPoint(end);
  end.getConditionMutable().assign(
      spool::TruthOp::create(builder, location, builder.getI1Type(), outer.getResult(0)));
}

Operation* sumOverBroadcast(Operation* reshape) {
  // One that nothing reads is there for its check.
  Operation* sum = reshape->use_empty() ? nullptr : producer(reshape->getOperand(0), Op::Sum);
  Operation* finder = sum ? producer(sum->getOperand(1), Op::BroadcastGradientArgs) : nullptr;
  return finder && finder->getOperand(cast<OpResult>(sum->getOperand(1)).getResultNumber()) ==
                       reshape->getOperand(1)
             ? sum
             : nullptr;
}

} // namespace tensorspool
