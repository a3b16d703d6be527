// The gradient of a broadcast is Reshape(Sum(g, axes), shape), with axes that BroadcastGradientArgs finds at
// run time. They can be told now, except where a dimension that is unknown turns out to be 1.
#include "Rewriting.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

#include <mlir/IR/IRMapping.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

struct FixAxes : PatternOn<Op::Reshape> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* reshape, PatternRewriter& rewriter) const override {
    Operation* sum = sumOverBroadcast(reshape);
    if (!sum)
      return failure();
    Value gradient = sum->getOperand(0), shape = reshape->getOperand(1);
    runtime::Shape from = shapeOf(gradient), to = shapeOf(reshape->getResult(0));
    if (!to.hasRank() || from.rank() < to.rank())
      return failure();

    TfBuilder builder = builderAt(reshape, rewriter);
    Integers axes;
    Value asExpected;
    for (int axis = 0, added = from.rank() - to.rank(); axis < from.rank(); ++axis) {
      if (axis < added || to[axis - added] == 1) {
        axes.push_back(axis);
      } else if (to[axis - added] < 0) {
        Value same =
            builder.equal(builder.at(shape, builder.integer(axis - added)),
                          builder.at(builder.shape(gradient, dtypeOf(shape)), builder.integer(axis)));
        asExpected = asExpected ? builder.make(Op::LogicalAnd, DType::Bool, {asExpected, same}) : same;
      }
    }
    auto summedOver = [&](Value summed) {
      IRMapping operands;
      operands.map(sum->getOperand(1), summed);
      builder.clone(*sum, operands);
      return builder.clone(*reshape, operands)->getResult(0);
    };
    auto expected = [&] {
      return axes.empty() && asExpected ? gradient
                                        : summedOver(builder.integers(axes, dtypeOf(sum->getOperand(1))));
    };
    if (!asExpected) {
      rewriter.replaceOp(reshape, expected());
      return success();
    }

    Location location = reshape->getLoc();
    scf::IfOp branch = spool::createBranch(builder, location, asExpected, reshape->getResultTypes());
    branch->setAttr(spool::kRareElse, builder.getUnitAttr());
    builder.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(builder, location, expected());
    builder.setInsertionPointToStart(branch.elseBlock());
    auto found = cast<OpResult>(sum->getOperand(1));
    scf::YieldOp::create(builder, location,
                         summedOver(builder.clone(*found.getOwner())->getResult(found.getResultNumber())));
    rewriter.replaceOp(reshape, branch);
    return success();
  }
};

} // namespace

void fixBroadcastGradients(func::FuncOp function) { rewriteOnce<FixAxes>(function); }

} // namespace tensorspool
