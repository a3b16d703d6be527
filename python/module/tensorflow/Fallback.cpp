#include "Fallback.h"

namespace tensorspool::python {

using namespace runtime;

namespace {

template <class T, class Convert = std::identity>
auto itemsOf(const Attribute::List& list, Convert convert = {}) {
  std::vector<std::decay_t<std::invoke_result_t<Convert, const T&>>> items;
  items.reserve(list.size());
  for (const Attribute& item : list)
    items.push_back(convert(std::get<T>(item.value)));
  return items;
}

struct AttributeSetter {
  void operator()(int64_t value) const { TFE_OpSetAttrInt(op, name, value); }
  void operator()(float value) const { TFE_OpSetAttrFloat(op, name, value); }
  void operator()(bool value) const { TFE_OpSetAttrBool(op, name, value); }
  void operator()(DType value) const { TFE_OpSetAttrType(op, name, value); }
  void operator()(const std::string& value) const {
    TFE_OpSetAttrString(op, name, value.data(), value.size());
  }
  void operator()(const Shape& value) const {
    TFE_OpSetAttrShape(op, name, value.begin(), value.rank(), status);
  }
  void operator()(const Tensor& value) const { TFE_OpSetAttrTensor(op, name, toTensorFlow(value), status); }
  void operator()(const FunctionName& value) const {
    TFE_OpSetAttrFunctionName(op, name, value.name.data(), value.name.size());
  }

  void operator()(const Attribute::List& list) const {
    int count = std::ssize(list);
    unsigned char isList = 0;
    TF_AttrType type = TFE_OpGetAttrType(op, name, &isList, status);
    status.check();
    switch (type) {
    case TF_AttrType::Int:
      return TFE_OpSetAttrIntList(op, name, itemsOf<int64_t>(list).data(), count);
    case TF_AttrType::Float:
      return TFE_OpSetAttrFloatList(op, name, itemsOf<float>(list).data(), count);
    case TF_AttrType::Type:
      return TFE_OpSetAttrTypeList(op, name, itemsOf<DType>(list).data(), count);
    case TF_AttrType::Bool:
      return TFE_OpSetAttrBoolList(
          op, name, itemsOf<bool>(list, [](unsigned char flag) { return flag; }).data(), count);
    case TF_AttrType::String:
      return TFE_OpSetAttrStringList(
          op, name, itemsOf<std::string>(list, [](auto& text) -> const void* { return text.data(); }).data(),
          itemsOf<std::string>(list, [](auto& text) { return text.size(); }).data(), count);
    case TF_AttrType::Shape:
      return TFE_OpSetAttrShapeList(
          op, name, itemsOf<Shape>(list, [](auto& shape) { return shape.begin(); }).data(),
          itemsOf<Shape>(list, [](auto& shape) { return shape.rank(); }).data(), count, status);
    case TF_AttrType::Function: {
      auto functions =
          itemsOf<FunctionName>(list, [](auto& function) { return EagerOp(function.name.c_str()); });
      std::vector<const TFE_Op*> ops(count);
      std::ranges::transform(functions, ops.begin(), &EagerOp::get);
      return TFE_OpSetAttrFunctionList(op, name, ops.data(), count);
    }
    default:
      fail(Code::Unimplemented, "The attribute '", name, "' cannot be passed to TensorFlow");
    }
  }

  TFE_Op* op;
  const char* name;
  const Status& status;
};

} // namespace

/// Beyond its inputs, that is. Python code may reach any variable, and a dataset keeps those that its
/// functions capture.
bool Fallback::mayUseVariables(const std::string& op) const {
  auto names = [&](std::string_view part) { return op.find(part) != std::string::npos; };
  return names("PyFunc") || names("Iterator") || (hasPassedVariable_ && names("Dataset"));
}

void Fallback::run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  EagerOp op(site.origin.op.c_str());
  op.onCpu();
  bool seesVariables = mayUseVariables(site.origin.op);
  for (const Tensor& input : inputs) {
    const HeldTensor* variable = variables_.handleOf(input);
    if (variable)
      seesVariables = hasPassedVariable_ = true;
    op.input(variable ? Exported(*variable) : toTensorFlow(input));
  }
  for (const auto& [name, attribute] : site.attributes.entries()) {
    if (name.starts_with('_') || name.find('.') != std::string::npos)
      continue;
    std::visit(AttributeSetter{op.get(), name.c_str(), op.status()}, attribute.value);
    op.status().check();
  }
  if (seesVariables)
    variables_.store();
  auto results = op.run(std::ssize(outputs));
  if (seesVariables)
    variables_.load();
  std::ranges::transform(results, outputs.begin(),
                         [](auto& result) { return fromTensorFlow(std::move(result)); });
}

} // namespace tensorspool::python
