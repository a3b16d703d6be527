#include "Fallback.h"

#include "NodeFunctions.h"
#include "tensorspool/Dialect/TF/Traits.h"
#include "tensorspool/runtime/HostVariable.h"
#include "tensorspool/runtime/Variants.h"

namespace tensorspool::interop {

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
    TF_AttrType type = TFE_OpNameGetAttrType(eagerContext(), opName, name, &isList, status);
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
  const char* opName;
  const char* name;
  const Status& status;
};

bool isNamedAfterNode(const Site& site) {
  return site.attributes.getOr("use_node_name_sharing", false) &&
         site.attributes.getOr("shared_name", std::string()).empty();
}

/// Whether the op's kernel keeps a position in a random stream, or a resource that has no name.
bool keepsOwnState(const Site& site) {
  if (const auto* name = site.attributes.find<std::string>("shared_name"))
    return name->empty() && !isNamedAfterNode(site);
  return site.attributes.getOr<int64_t>("seed", 0) != 0 || site.attributes.getOr<int64_t>("seed2", 0) != 0;
}

} // namespace

/// A function that is called by its name runs on the inter-op pool, of which this may be the last free
/// thread. As an op's attribute it is inlined, and runs here.
void Fallback::updateEach(const Site& site, std::span<const Tensor> handlesAndValues) const {
  std::string function =
      updatesFunctionFor(site.origin.op, handlesAndValues[1].dtype(), std::ssize(handlesAndValues) / 2);
  EagerOp call("StatefulPartitionedCall");
  std::vector<DType> dtypes;
  dtypes.reserve(handlesAndValues.size());
  for (const Tensor& input : handlesAndValues)
    dtypes.push_back(input.dtype());
  TFE_OpSetAttrTypeList(call.get(), "Tin", dtypes.data(), std::ssize(dtypes));
  TFE_OpSetAttrTypeList(call.get(), "Tout", nullptr, 0);
  TFE_OpSetAttrFunctionName(call.get(), "f", function.data(), function.size());
  for (const Tensor& input : handlesAndValues)
    addInput(call, input);
  call.onCpu().execute(0);
}

/// A mutex stays locked for as long as the tensor that MutexLock gave lives.
void Fallback::followLocks(const Site& site, std::span<const Tensor> inputs,
                           std::span<const Tensor> outputs) {
  if (site.origin.op == traitsOf(Op::MutexLock).name) {
    locks_.push_back(Ref<HeldTensor>::share(outputs[0].object<HeldTensor>()));
  } else if (site.origin.op == traitsOf(Op::ConsumeMutexLock).name) {
    std::erase_if(locks_, [&](const auto& lock) { return lock.get() == inputs[0].object(); });
  }
}

/// An optional of TensorFlow's can be opened only by serializing it, which would copy each batch twice.
Tensor Fallback::fetchOptional(const Site& site, const Tensor& iterator) {
  Ref<Optional> next = make<Optional>();
  std::vector<Tensor> values(site.attributes.get<Attribute::List>("output_types").size());
  try {
    run({{"IteratorGetNext"}, site.attributes}, {&iterator, 1}, values);
    next->values = std::move(values);
  } catch (const Error& error) {
    if (error.code != Code::OutOfRange || error.message.find("End of sequence") == std::string::npos)
      throw;
  }
  return Tensor::ofObject(DType::Variant, std::move(next));
}

void Fallback::addInput(EagerOp& op, const Tensor& input) const {
  if (input.dtype() == DType::Resource && input.rank() == 0)
    if (auto known = handles_.find(input.object()); known != handles_.end())
      return static_cast<void>(op.input(known->second.second));
  for (const auto& strings : strings_)
    if (input.data() == strings->copy.data() && input.shape() == strings->copy.shape())
      return static_cast<void>(op.input(strings->original.get()));
  op.input(toTensorFlow(input));
}

void Fallback::run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  auto isHandle = [](const Tensor& input) {
    return input.dtype() == DType::Resource || input.dtype() == DType::Variant;
  };
  // A kernel may find only at run time that it lacks something, such as an image's format.
  if (!mayCompute_ && !site.attributes.getOr("_stateful", false) && std::ranges::none_of(inputs, isHandle))
    fail(Code::Unimplemented, site.origin.op, " needs TensorFlow for this input. Pass fallback=True.");
  if (site.origin.op == traitsOf(Op::IteratorGetNextAsOptional).name) {
    outputs[0] = fetchOptional(site, inputs[0]);
    return;
  }
  if (site.attributes.getOr(HostVariable::kRepeated, false))
    return updateEach(site, inputs);
  bool isOwnNode = keepsOwnState(site);
  std::string called = isOwnNode ? nodeFunctionFor(site.origin.op) : site.origin.op;
  EagerOp op(called.c_str());
  op.onCpu();
  for (const Tensor& input : inputs)
    addInput(op, input);
  if (isOwnNode) {
    std::string node = std::to_string(instance_) + "/" + std::to_string(reinterpret_cast<uintptr_t>(&site));
    TFE_OpSetAttrString(op.get(), kNodeAttribute, node.data(), node.size());
  } else if (isNamedAfterNode(site)) { // The first value of an attribute is the one that counts.
    TFE_OpSetAttrString(op.get(), "shared_name", site.origin.node.data(), site.origin.node.size());
  }
  for (const auto& [name, attribute] : site.attributes.entries()) {
    if (name.starts_with('_') || name.find('.') != std::string::npos)
      continue;
    std::visit(AttributeSetter{op.get(), site.origin.op.c_str(), name.c_str(), op.status()}, attribute.value);
    op.status().check();
  }
  auto results = op.run(std::ssize(outputs), copiedFromDevice_);
  std::ranges::transform(results, outputs.begin(),
                         [](auto& result) { return fromTensorFlow(std::move(result)); });
  followLocks(site, inputs, outputs);
}

} // namespace tensorspool::interop
