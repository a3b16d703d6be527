// The pipeline's transforms and analyses as passes, for tensorspool-opt.
#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Driver/Pipeline.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassRegistry.h>

namespace tensorspool {

using namespace mlir;

namespace {

struct Step {
  StringRef flag, description;
  std::function<void(ModuleOp)> run;
};

class StepPass : public PassWrapper<StepPass, OperationPass<ModuleOp>> {
public:
  explicit StepPass(Step step) : step_(std::move(step)) {}
  StringRef getArgument() const override { return step_.flag; }
  StringRef getDescription() const override { return step_.description; }
  void getDependentDialects(DialectRegistry& registry) const override { registerDialects(registry); }

  void runOnOperation() override {
    try {
      step_.run(getOperation());
    } catch (const runtime::Error& error) {
      emitError(getOperation().getLoc(), error.message);
      signalPassFailure();
    }
  }

private:
  Step step_;
};

std::function<void(ModuleOp)> onLifted(void (*transform)(func::FuncOp)) {
  return [transform](ModuleOp module) { transform(liftedMain(module)); };
}

void remarkOnArrays(func::FuncOp function) {
  for (const ArrayUse& array : findArrays(function)) {
    InFlightDiagnostic remark = emitRemark(array.creator->getLoc())
                                << array.storage << " array of " << array.elements;
    if (array.length)
      remark << ", length " << *array.length;
    for (auto [update, laterUse] : array.copies)
      remark.attachNote(update->getLoc()) << "copied here, for a later " << laterUse->getName();
  }
}

} // namespace

void registerPipelinePasses() {
  const Step steps[] = {
      {"spool-lift", "Inline calls into @main, and turn its control flow into scf", lift},
      {"spool-infer-shapes", "Infer shapes, constants and the elements of lists", onLifted(inferShapes)},
      {"spool-simplify", "Merge equal ops, and forward what loops only pass on", onLifted(simplify)},
      {"spool-remove-dead-code", "Keep only what results and effects need", onLifted(removeDeadCode)},
      {"spool-fuse-updates", "Add a gradient to one element, not to a whole array", onLifted(fuseUpdates)},
      {"spool-shorten-tapes", "Keep fewer and flatter lists for a gradient", onLifted(shortenTapes)},
      {"spool-find-independent-steps", "Mark loops that threads can share", onLifted(findIndependentSteps)},
      {"spool-fix-broadcast-gradients", "Sum gradients over constant axes", onLifted(fixBroadcastGradients)},
      {"spool-unwrap-ragged-rows", "Take tf.map_fn's ragged rows out of their variants",
       onLifted(unwrapRaggedRows)},
      {"spool-multiply-rows-ahead", "Batch the products of a loop's inputs with its weights",
       onLifted(multiplyRowsAhead)},
      {"spool-hoist-invariants", "Move unchanging work out of loops", onLifted(hoistInvariants)},
      {"spool-read-before-updating", "Order ops so that updates are in place", onLifted(readBeforeUpdating)},
      {"spool-report-arrays", "Remark on each array's elements, length, storage and copies",
       onLifted(remarkOnArrays)},
      {"spool-prepare", "All that runs before a back end", [](ModuleOp module) { prepare(module); }},
  };
  for (const Step& step : steps)
    registerPass([step] { return std::make_unique<StepPass>(step); });
}

} // namespace tensorspool
