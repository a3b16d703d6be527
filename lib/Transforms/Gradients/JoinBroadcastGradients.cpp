// XLA needs the axes of a sum as constants, and those of a broadcast's gradient depend on sizes. So the whole
// gradient becomes one op, whose rule knows which sizes are padded.
#include "Rewriting.h"

namespace tensorspool {

using namespace mlir;

namespace {

struct JoinIntoOneOp : PatternOn<Op::Reshape> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Operation* sum = sumOverBroadcast(op);
    if (!sum)
      return failure();
    rewriter.replaceOp(
        op, builderAt(op, rewriter).inPlaceOf(op, Op::SumToShape, {sum->getOperand(0), op->getOperand(1)}));
    return success();
  }
};

} // namespace

void joinBroadcastGradients(func::FuncOp function) { rewriteOnce<JoinIntoOneOp>(function); }

} // namespace tensorspool
