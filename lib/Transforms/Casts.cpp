#include "Casts.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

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

} // namespace tensorspool
