// The gradient of a broadcast is Reshape(Sum(g, axes), shape), with axes that BroadcastGradientArgs finds at
// run time. They can be told now, except where a dimension that is unknown turns out to be 1.
#include "Casts.h"
#include "TfBuilder.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

void rewrite(Operation* reshape) {
  Operation* sum = producer(reshape->getOperand(0), "Sum");
  Operation* finder = sum ? producer(sum->getOperand(1), "BroadcastGradientArgs") : nullptr;
  Value shape = reshape->getOperand(1);
  if (!finder || finder->getOperand(cast<OpResult>(sum->getOperand(1)).getResultNumber()) != shape)
    return;
  Value gradient = sum->getOperand(0);
  runtime::Shape from = shapeOf(gradient), to = shapeOf(reshape->getResult(0));
  if (!to.hasRank() || from.rank() < to.rank())
    return;

  TfBuilder builder(reshape);
  Integers axes;
  Value asExpected;
  for (int axis = 0, added = from.rank() - to.rank(); axis < from.rank(); ++axis) {
    if (axis < added || to[axis - added] == 1) {
      axes.push_back(axis);
    } else if (to[axis - added] < 0) {
      Value same = builder.equal(builder.at(shape, builder.integer(axis - added)),
                                 builder.at(builder.shape(gradient, dtypeOf(shape)), builder.integer(axis)));
      asExpected = asExpected ? builder.make("LogicalAnd", DType::Bool, {asExpected, same}) : same;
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
  if (!asExpected)
    return reshape->getResult(0).replaceAllUsesWith(expected());

  Location location = reshape->getLoc();
  auto branch = scf::IfOp::create(builder, location, reshape->getResultTypes(),
                                  spool::TruthOp::create(builder, location, builder.getI1Type(), asExpected),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, location, expected());
  builder.setInsertionPointToStart(branch.elseBlock());
  unsigned side = cast<OpResult>(sum->getOperand(1)).getResultNumber();
  scf::YieldOp::create(builder, location, summedOver(builder.clone(*finder)->getResult(side)));
  reshape->replaceAllUsesWith(branch);
}

} // namespace

void fixBroadcastGradients(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](Operation* op) {
    if (tfName(op) == "Reshape")
      rewrite(op);
  });
}

} // namespace tensorspool
