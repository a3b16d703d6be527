#include "tensorspool/Driver/Pipeline.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Transforms/Gradients.h"
#include "tensorspool/Transforms/MarkPolls.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;

void registerDialects(DialectRegistry& registry) {
  registry
      .insert<func::FuncDialect, scf::SCFDialect, spool::SpoolDialect, tf::TFDialect, tf::TFTypeDialect>();
}

std::unique_ptr<MLIRContext> makeContext() {
  DialectRegistry registry;
  registerDialects(registry);
  auto context = std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  return context;
}

func::FuncOp prepare(ModuleOp module, function_ref<void(StringRef)> observe) {
  lift(module);
  auto main = module.lookupSymbol<func::FuncOp>("main");
  auto stage = [&](StringRef name, ArrayRef<void (*)(func::FuncOp)> transforms) {
    for (auto transform : transforms)
      transform(main);
    if (observe)
      observe(name);
  };
  // Most of a loop's gradient is dead, so that goes before anything is worked out about it.
  stage("lifted", {simplify, markPolls, removeDeadCode});
  stage("inferred", {inferShapes, hoistInvariants, simplify, removeDeadCode});
  stage("rewritten", {foldZeroTapes, removeDeadCode, hollowTapes, shortenTapes, removeDeadCode, fuseUpdates,
                      gatherFromOneRead, fixBroadcastGradients, unwrapRaggedRows, removeDeadCode,
                      joinUnevenItems, removeDeadCode, inferShapes});
  stage("optimised", {hoistInvariants, widenWeights, hoistInvariants, orientFactors, simplify,
                      multiplyRowsAhead, removeDeadCode, findIndependentSteps, readBeforeUpdating});
  return main;
}

} // namespace tensorspool
