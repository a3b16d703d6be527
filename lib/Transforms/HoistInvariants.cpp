#include "Patterns.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Sharing.h"

#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

namespace tensorspool {

using namespace mlir;

void hoistInvariants(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](scf::WhileOp loop) {
    bool readsMove = !mayWriteVariables(loop);
    moveLoopInvariantCode(
        loop.getLoopRegions(), [&](Value value, Region*) { return loop.isDefinedOutsideOfLoop(value); },
        [&](Operation* op, Region*) {
          // A loop may run no step at all, and must then raise nothing.
          return is(op, Op::ReadVariableOp) ? readsMove && !op->hasAttr(kEachStep) : cannotFail(op);
        },
        [&](Operation* op, Region*) { op->moveBefore(loop); });
  });
}

} // namespace tensorspool
