#include "Casts.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Transforms/MarkPolls.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// Two handles may name one variable, so a write to any of them counts.
bool mayWriteVariables(Operation* loop) {
  auto writes = [](Operation* op) {
    bool touchesHandles = llvm::any_of(
        op->getOperands(), [](Value value) { return dtypeOf(value) == runtime::DType::Resource; });
    bool isArray = tfName(op).starts_with("TensorArray") || tfName(op).starts_with("Stack");
    bool isCallback = tfName(op).contains("PyFunc"); // Even one that claims to have no state.
    bool writes = isCallback ||
                  (effectOf(op) == Effect::ChangesState && (!kernelFor(op) || (touchesHandles && !isArray)));
    return writes ? WalkResult::interrupt() : WalkResult::advance();
  };
  return loop->walk(writes).wasInterrupted();
}

} // namespace

void hoistInvariants(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](scf::WhileOp loop) {
    bool readsMove = !mayWriteVariables(loop);
    moveLoopInvariantCode(
        loop.getLoopRegions(), [&](Value value, Region*) { return loop.isDefinedOutsideOfLoop(value); },
        [&](Operation* op, Region*) {
          // A loop may run no step at all, and must then raise nothing.
          return tfName(op) == "ReadVariableOp" ? readsMove && !op->hasAttr(kEachStep) : cannotFail(op);
        },
        [&](Operation* op, Region*) { op->moveBefore(loop); });
  });
}

} // namespace tensorspool
