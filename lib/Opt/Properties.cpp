#include "tensorspool/Dialect/TF/OpSyntax.h"
#include "tensorspool/Opt/Opt.h"

#include <mlir/Pass/Pass.h>

using namespace mlir;

namespace tensorspool::opt {
namespace {

/// The names of the attributes that the text gave as properties.
constexpr StringLiteral kWereProperties = "_properties";

void setProperties(Operation* op, Attribute properties) {
  *op->getPropertiesStorage().as<Attribute*>() = properties;
}

void propertiesToAttributes(Operation* op) {
  auto properties = dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  if (!properties)
    return;
  setProperties(op, {});
  SmallVector<Attribute> names;
  for (NamedAttribute property : properties) {
    op->setAttr(property.getName(), property.getValue());
    if (!tf::isProperty(op, property.getName()))
      names.push_back(property.getName());
  }
  if (!names.empty())
    op->setAttr(kWereProperties, ArrayAttr::get(op->getContext(), names));
}

void attributesToProperties(Operation* op) {
  auto given = dyn_cast_if_present<ArrayAttr>(op->removeAttr(kWereProperties));
  NamedAttrList properties, attributes;
  for (NamedAttribute attribute : op->getAttrs()) {
    bool isProperty =
        tf::isProperty(op, attribute.getName()) || (given && llvm::is_contained(given, attribute.getName()));
    (isProperty ? properties : attributes).push_back(attribute);
  }
  if (properties.empty())
    return;
  op->setAttrs(attributes);
  setProperties(op, properties.getDictionary(op->getContext()));
}

struct TextAdapter : PassWrapper<TextAdapter, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TextAdapter)

  explicit TextAdapter(const OpPassManager& pipeline) : pipeline(pipeline) {}
  void getDependentDialects(DialectRegistry& registry) const override {
    pipeline.getDependentDialects(registry);
  }

  void runOnOperation() override {
    forEachTensorFlowOp(propertiesToAttributes);
    auto module = dyn_cast<ModuleOp>(getOperation());
    if (!module)
      getOperation()->emitError("expected a module");
    if (!module || failed(tf::verifyOpSyntax(module)) || failed(runPipeline(pipeline, module)))
      return signalPassFailure();
    forEachTensorFlowOp(attributesToProperties);
  }

  void forEachTensorFlowOp(void (*change)(Operation*)) {
    getOperation()->walk([&](Operation* op) {
      if (!tfName(op).empty() && !op->isRegistered())
        change(op);
    });
  }

  OpPassManager pipeline;
};

} // namespace

void adaptToText(PassManager& pipeline) {
  auto adapter = std::make_unique<TextAdapter>(pipeline);
  pipeline.clear();
  pipeline.addPass(std::move(adapter));
}

} // namespace tensorspool::opt
