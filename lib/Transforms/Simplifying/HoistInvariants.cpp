#include "Patterns.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Sharing.h"

#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// The runtime cannot watch a variable that TensorFlow's own ops are handed.
bool canMove(Operation* read) {
  return !read->hasAttr(kEachStep) && llvm::none_of(read->getOperand(0).getUsers(), runsOnHost);
}

void hoistFrom(scf::WhileOp loop) {
  bool writes = mayWriteVariables(loop), onlyDraws = !mayWriteVariables(loop, /*apartFromDraws=*/true);
  // A gradient may be given the one value in place of a tape of them, so all steps have to use that.
  bool hasTapes = anyOp(loop, [](Operation* op) { return is(op, Op::TensorListPushBack); });
  moveLoopInvariantCode(
      loop.getLoopRegions(), [&](Value value, Region*) { return loop.isDefinedOutsideOfLoop(value); },
      [&](Operation* op, Region*) {
        // A loop may run no step at all, and must then raise nothing.
        if (!is(op, Op::ReadVariableOp))
          return cannotFail(op);
        return (!writes || (onlyDraws && isBlindToDraws(op))) && canMove(op);
      },
      [&](Operation* op, Region*) {
        op->moveBefore(loop);
        if (is(op, Op::ReadVariableOp))
          op->setAttr(kLoopsLeft,
                      Builder(op).getI64IntegerAttr(hasTapes ? 0 : intAttribute(op, kLoopsLeft) + 1));
      });
}

} // namespace

void hoistInvariants(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk(hoistFrom);
}

} // namespace tensorspool
