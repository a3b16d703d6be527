#include "tensorspool/Decompose/Passes.h"

#include "Programs.h"
#include "tensorspool/Driver/Pipeline.h"
#include "tensorspool/Opt/Opt.h"
#include "tensorspool/runtime/Error.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Pass/Pass.h>

using namespace mlir;

namespace tensorspool::opt {
namespace {

template <LogicalResult (*Rewrite)(ModuleOp)>
struct RewritePass : PassWrapper<RewritePass<Rewrite>, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RewritePass)

  RewritePass(StringRef flag, StringRef description) : flag(flag), description(description) {}
  StringRef getName() const override { return flag; }
  StringRef getArgument() const override { return flag; }
  StringRef getDescription() const override { return description; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registerDialects(registry);
    registry.insert<tensor::TensorDialect>();
  }
  void runOnOperation() override {
    if (failed(Rewrite(this->getOperation())))
      this->signalPassFailure();
  }

  StringRef flag, description;
};

template <LogicalResult (*Rewrite)(ModuleOp)>
void registerRewrite(StringRef flag, StringRef description) {
  registerPass([=] { return std::make_unique<RewritePass<Rewrite>>(flag, description); });
}

LogicalResult reportingErrors(ModuleOp module, function_ref<void()> work) {
  try {
    work();
    return success();
  } catch (const runtime::Error& error) {
    return emitError(locationOf(module, error.origin), error.message);
  }
}

LogicalResult evaluateOrReport(ModuleOp module) {
  return reportingErrors(module, [&] { evaluate(module); });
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
    if (failed(reportingErrors(getOperation(), [&] { bufferizeCollections(getOperation(), guess); })))
      signalPassFailure();
  }

  Option<int> capacity{*this, "capacity",
                       llvm::cl::desc("The room for a list whose length has no proven bound")};
};

} // namespace

void registerPasses() {
  PassRegistration<BufferizePass>();
  registerRewrite<evaluateOrReport>("spool-evaluate", "Run @main, and replace it by its results");
  registerRewrite<decompose::decomposeTensorArrays>(
      "tf-tensor-array-ops-decomposition", "Turn each tensor array into a variable that holds a buffer");
  registerRewrite<decompose::decomposeTensorLists>("tf-tensor-list-ops-decomposition",
                                                   "Turn each tensor list into a buffer and a size");
  registerRewrite<decompose::decomposeStacks>("tf-stack-ops-decomposition",
                                              "Turn each stack into variables that hold a buffer and a size");
}

} // namespace tensorspool::opt
