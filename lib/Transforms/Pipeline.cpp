// The order of the passes, for both back ends.
#include "tensorspool/Transforms/Transforms.h"
#include "tensorspool/runtime/Error.h"

#include <mlir/IR/Verifier.h>

namespace tensorspool {

using namespace mlir;

void verifyIfAsked(func::FuncOp function) {
  static const bool verifies = std::getenv("TENSORSPOOL_VERIFY") != nullptr;
  if (verifies && failed(verify(function)))
    runtime::fail(runtime::Code::Internal, "A pass of tensorspool left invalid IR");
}

void prepare(func::FuncOp function, Backend backend, function_ref<void(StringRef)> observe) {
  auto run = [&](ArrayRef<void (*)(func::FuncOp)> passes, StringRef stage = "") {
    for (auto pass : passes) {
      pass(function);
      verifyIfAsked(function);
    }
    if (observe && !stage.empty())
      observe(stage);
  };
  run({simplify});
  // A read that a loop waits for must be marked before it is taken for dead. XLA's loops cannot wait.
  if (backend == Backend::Native)
    run({markPolls});
  // Most of a loop's gradient is dead, so that goes before anything is worked out about it.
  run({removeDeadCode, liftArrays}, "lifted");
  // Whether a formula is rewritten depends on who else reads its parts.
  run({inferShapes, simplify, removeDeadCode, stabiliseFormulas});

  if (backend == Backend::Xla)
    return run({joinBroadcastGradients, simplify, removeDeadCode, simplify, removeDeadCode});
  run({hoistInvariants, simplify, removeDeadCode}, "inferred");
  run({foldZeroTapes, removeDeadCode, hollowTapes, shortenTapes, removeDeadCode, fuseUpdates,
       gatherFromOneRead, fixBroadcastGradients, unwrapRaggedRows, removeDeadCode, joinUnevenItems,
       removeDeadCode, inferShapes},
      "rewritten");
  run({splitMergedBatches, foldProducts, foldRepeats});
  run({removeDeadCode, hoistInvariants, widenWeights, hoistInvariants, orientFactors, simplify,
       multiplyRowsAhead, removeDeadCode, readBeforeUpdating},
      "optimised");
}

} // namespace tensorspool
