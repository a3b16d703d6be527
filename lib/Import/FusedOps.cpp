#include "FusedOps.h"

#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/CreateOp.h"
#include "tensorspool/Import/Signatures.h"

#include <mlir/IR/TypeUtilities.h>

#include <numbers>

namespace tensorspool::importer {

using namespace mlir;

namespace {

/// A product or a convolution of the first two inputs, followed by `fused_ops`, which take the other inputs.
struct Contraction {
  StringRef fused, op, attributes;
};
constexpr Contraction kContractions[] = {
    {"_FusedConv2D", "Conv2D", "strides padding explicit_paddings data_format dilations"},
    {"_FusedConv3D", "Conv3D", "strides padding data_format dilations"},
    {"_FusedDepthwiseConv2dNative", "DepthwiseConv2dNative", "strides padding data_format dilations"},
    {"_FusedMatMul", "MatMul", "transpose_a transpose_b"},
    {"_MklFusedBatchMatMulV2", "BatchMatMulV2", "adj_x adj_y"}};

class Steps {
public:
  Steps(OpBuilder& builder, Location location, const Node& node, ValueRange operands)
      : builder_(builder), location_(location), node_(node), operands_(operands),
        type_(UnrankedTensorType::get(getElementTypeOrSelf(node.types[0]))) {}

  /// Null where the node is not one that we know.
  Value emit() {
    const auto* row = llvm::find_if(kContractions, [&](const auto& row) { return row.fused == node_.op; });
    if (row != std::end(kContractions)) {
      auto padding = dyn_cast_if_present<ArrayAttr>(node_.attributes.get("padding_list"));
      return padding && !padding.empty()
                 ? Value()
                 : applyAll("fused_ops", op(row->op, {take(), take()}, copied(row->attributes)));
    }
    if (node_.op == "_UnaryOpsComposition") {
      Value x = take();
      for (auto name : cast<ArrayAttr>(node_.attributes.get("op_names")).getAsRange<StringAttr>())
        x = op(name, x);
      return x;
    }
    return node_.op == "_MklSwish" || node_.op == "_MklFusedMish" ? apply(node_.op, take()) : Value();
  }

  SmallVector<Operation*> emitted;

private:
  Value take() {
    runtime::require(!operands_.empty(), "The fused op has too few inputs");
    return std::exchange(operands_, operands_.drop_front()).front();
  }

  SmallVector<NamedAttribute> copied(StringRef names) const {
    SmallVector<NamedAttribute> attributes;
    for (StringRef name : llvm::split(names, ' '))
      llvm::append_range(attributes, llvm::make_filter_range(node_.attributes, [&](NamedAttribute attribute) {
                           return attribute.getName() == name;
                         }));
    return attributes;
  }

  Value op(StringRef name, ValueRange operands, ArrayRef<NamedAttribute> attributes = {}) {
    Operation* created =
        emitted.emplace_back(createOp(builder_, location_, name, operands, type_, attributes));
    completeAttributes(created);
    return created->getResult(0);
  }

  Value number(double value) {
    Type element = type_.getElementType();
    auto elements =
        DenseElementsAttr::get(RankedTensorType::get({}, element), FloatAttr::get(element, value));
    Value constant = createConstant(builder_, location_, elements);
    emitted.push_back(constant.getDefiningOp());
    return constant;
  }

  /// Grappler also takes the addition of a tensor of shape [1, ..., 1, n] for that of a bias.
  Value flattened(Value bias) {
    Value shape = createConstant(builder_, location_, builder_.getI32TensorAttr({-1}));
    emitted.push_back(shape.getDefiningOp());
    return op("Reshape", {bias, shape});
  }

  Value applyAll(StringRef list, Value x) {
    for (auto name : cast<ArrayAttr>(node_.attributes.get(list)).getAsRange<StringAttr>())
      x = x ? apply(name, x) : x;
    return x;
  }

  Value apply(StringRef step, Value x) {
    if (llvm::is_contained({"Elu", "Relu", "Relu6", "Sigmoid", "Tanh"}, step))
      return op(step, x);
    if (step == "BiasAdd")
      return op(step, {x, flattened(take())},
                node_.op == "_FusedConv2D" ? copied("data_format") : copied(""));
    if (step == "Add" || step == "Mul")
      return op(step, {x, take()});
    if (step == "LeakyRelu")
      return op(step, x, {{"alpha", node_.attributes.get("leakyrelu_alpha")}});
    if (step == "_MklSwish")
      return op("Mul", {x, op("Sigmoid", x)});
    if (step == "_MklFusedMish")
      return op("Mul", {x, op("Tanh", op("Softplus", x))});
    if (step == "GeluExact")
      return gelu(x, op("Erf", op("Mul", {x, number(1 / std::numbers::sqrt2)})));
    if (step != "GeluApproximate")
      return {};
    Value cubic = op("AddV2", {x, op("Mul", {number(0.044715), op("Mul", {x, op("Square", x)})})});
    return gelu(x, op("Tanh", op("Mul", {number(std::sqrt(2 / std::numbers::pi)), cubic})));
  }

  Value gelu(Value x, Value sigmoidal) {
    return op("Mul", {op("Mul", {number(0.5), x}), op("AddV2", {number(1), sigmoidal})});
  }

  OpBuilder& builder_;
  Location location_;
  const Node& node_;
  ValueRange operands_;
  TensorType type_;
};

} // namespace

Operation* emitUnfused(OpBuilder& builder, Location location, const Node& node, ValueRange operands) {
  if (!node.op.starts_with('_') || node.types.size() != 1 ||
      !isa<FloatType>(getElementTypeOrSelf(node.types[0])))
    return nullptr;
  Steps steps(builder, location, node, operands);
  if (steps.emit() && !steps.emitted.empty()) {
    steps.emitted.back()->getResult(0).setType(node.types[0]);
    return steps.emitted.back();
  }
  for (Operation* op : llvm::reverse(steps.emitted))
    op->erase();
  return nullptr;
}

} // namespace tensorspool::importer
