// The flags of tensorspool-opt.
#include "tensorspool/Decompose/Passes.h"

#include "Programs.h"
#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Driver/Pipeline.h"
#include "tensorspool/Import/VerifySignatures.h"
#include "tensorspool/Opt/Opt.h"
#include "tensorspool/Transforms/Gradients.h"
#include "tensorspool/Transforms/MarkPolls.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Pass/Pass.h>

using namespace mlir;

namespace tensorspool::opt {
namespace {

using Rewrite = std::function<LogicalResult(ModuleOp)>;

struct Flag {
  StringRef name, description;
  Rewrite rewrite;
};

class FlagPass : public PassWrapper<FlagPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FlagPass)

  explicit FlagPass(Flag flag) : flag_(std::move(flag)) {}
  StringRef getName() const override { return flag_.name; }
  StringRef getArgument() const override { return flag_.name; }
  StringRef getDescription() const override { return flag_.description; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registerDialects(registry);
    registry.insert<tensor::TensorDialect>();
  }
  void runOnOperation() override {
    if (failed(flag_.rewrite(getOperation())))
      signalPassFailure();
  }

private:
  Flag flag_;
};

/// Runs a part of the compiler, which trusts its input to be as the importer makes it, and throws its errors.
LogicalResult compiling(ModuleOp module, function_ref<void()> work) {
  if (failed(verifySignatures(module)))
    return failure();
  try {
    work();
    return success();
  } catch (const runtime::Error& error) {
    return emitError(locationOf(module, error.origin), error.message);
  }
}

Rewrite onModule(void (*step)(ModuleOp)) {
  return [step](ModuleOp module) { return compiling(module, [&] { step(module); }); };
}

Rewrite onLifted(void (*step)(func::FuncOp)) {
  return [step](ModuleOp module) { return compiling(module, [&] { step(liftedMain(module)); }); };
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

struct BufferizePass : PassWrapper<BufferizePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BufferizePass)

  BufferizePass() = default;
  BufferizePass(const BufferizePass& other) : PassWrapper(other) {}
  StringRef getArgument() const override { return "spool-bufferize-collections"; }
  StringRef getDescription() const override {
    return "Turn lists, arrays and stacks of any size into checked buffers";
  }
  void getDependentDialects(DialectRegistry& registry) const override { registerDialects(registry); }
  void runOnOperation() override {
    std::optional<int64_t> guess = capacity > 0 ? std::optional<int64_t>(capacity) : std::nullopt;
    if (failed(compiling(getOperation(), [&] { bufferizeCollections(getOperation(), guess); })))
      signalPassFailure();
  }

  Option<int> capacity{*this, "capacity",
                       llvm::cl::desc("The room for a list whose length has no proven bound")};
};

} // namespace

void registerPasses() {
  const Flag flags[] = {
      {"tf-tensor-array-ops-decomposition", "Turn each tensor array into a variable that holds a buffer",
       decompose::decomposeTensorArrays},
      {"tf-tensor-list-ops-decomposition", "Turn each tensor list into a buffer and a size",
       decompose::decomposeTensorLists},
      {"tf-stack-ops-decomposition", "Turn each stack into variables that hold a buffer and a size",
       decompose::decomposeStacks},
      {"spool-lift", "Inline calls into @main, and turn its control flow into scf", onModule(lift)},
      {"spool-infer-shapes", "Infer shapes, constants and the elements of lists", onLifted(inferShapes)},
      {"spool-simplify", "Merge equal ops, and forward what loops only pass on", onLifted(simplify)},
      {"spool-remove-dead-code", "Keep only what results and effects need", onLifted(removeDeadCode)},
      {"spool-fuse-updates", "Add a gradient to one element, not to a whole array", onLifted(fuseUpdates)},
      {"spool-fold-zero-tapes", "Make zeros where they are read, not on a tape", onLifted(foldZeroTapes)},
      {"spool-checkpoint-loops", "Let the runtime repeat steps in place of keeping their tapes",
       onLifted([](func::FuncOp function) { checkpointLoops(function); })},
      {"spool-gather-from-one-read", "Let repeated steps gather without their variable",
       onLifted(gatherFromOneRead)},
      {"spool-hollow-tapes", "Keep arrays for a gradient without their elements", onLifted(hollowTapes)},
      {"spool-shorten-tapes", "Keep fewer and flatter lists for a gradient", onLifted(shortenTapes)},
      {"spool-find-independent-steps", "Mark loops that threads can share", onLifted(findIndependentSteps)},
      {"spool-fix-broadcast-gradients", "Sum gradients over constant axes", onLifted(fixBroadcastGradients)},
      {"spool-unwrap-ragged-rows", "Take tf.map_fn's ragged rows out of their variants",
       onLifted(unwrapRaggedRows)},
      {"spool-join-uneven-items", "Append rows to one list, where a loop's items are joined",
       onLifted(joinUnevenItems)},
      {"spool-widen-weights", "Convert a loop's 16-bit weights to float32 once", onLifted(widenWeights)},
      {"spool-orient-factors", "Transpose a loop's small weights once", onLifted(orientFactors)},
      {"spool-multiply-rows-ahead", "Batch the products of a loop's inputs with its weights",
       onLifted(multiplyRowsAhead)},
      {"spool-mark-polls", "Find the reads by which another thread can end a loop", onLifted(markPolls)},
      {"spool-hoist-invariants", "Move unchanging work out of loops", onLifted(hoistInvariants)},
      {"spool-read-before-updating", "Order ops so that updates are in place", onLifted(readBeforeUpdating)},
      {"spool-report-arrays", "Remark on each array's elements, length, storage and copies",
       onLifted(remarkOnArrays)},
      {"spool-prepare", "All that runs before a back end",
       onModule([](ModuleOp module) { prepare(module); })},
      {"spool-evaluate", "Run @main, and replace it by its results", onModule(evaluate)},
  };
  for (const Flag& flag : flags)
    registerPass([flag] { return std::make_unique<FlagPass>(flag); });
  PassRegistration<BufferizePass>();
}

} // namespace tensorspool::opt
