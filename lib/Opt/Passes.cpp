#include "tensorspool/Decompose/Passes.h"

#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Opt/Opt.h"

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
    registry.insert<tf::TFDialect, tensor::TensorDialect>();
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

} // namespace

void registerPasses() {
  registerRewrite<decompose::decomposeTensorArrays>(
      "tf-tensor-array-ops-decomposition", "Turn each tensor array into a variable that holds a buffer");
  registerRewrite<decompose::decomposeTensorLists>("tf-tensor-list-ops-decomposition",
                                                   "Turn each tensor list into a buffer and a size");
  registerRewrite<decompose::decomposeStacks>("tf-stack-ops-decomposition",
                                              "Turn each stack into variables that hold a buffer and a size");
}

} // namespace tensorspool::opt
