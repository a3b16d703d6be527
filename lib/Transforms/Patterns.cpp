#include "Patterns.h"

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

void applyPatterns(func::FuncOp function, ArrayRef<Pattern> patterns) {
  WithoutCasts plain(function);
  function.walk([&](Operation* op) {
    const Pattern* found = llvm::find_if(patterns, [&](const Pattern& each) { return is(op, each.root); });
    if (found != patterns.end())
      found->rewrite(op);
  });
}

Operation* sumOverBroadcast(Operation* reshape) {
  Operation* sum = producer(reshape->getOperand(0), Op::Sum);
  Operation* finder = sum ? producer(sum->getOperand(1), Op::BroadcastGradientArgs) : nullptr;
  return finder && finder->getOperand(cast<OpResult>(sum->getOperand(1)).getResultNumber()) ==
                       reshape->getOperand(1)
             ? sum
             : nullptr;
}

} // namespace tensorspool
