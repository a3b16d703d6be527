#include "Extract.h"

#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/JSON.h>

#include <set>

namespace tensorspool::optimizer {

using namespace proto;
using llvm::StringRef;
using protozero::pbf_writer;
using runtime::DType;
using runtime::Shape;
namespace json = llvm::json;

namespace {

/// A larger constant is fed, so that the op does not carry a copy of it.
constexpr size_t kLargestConstant = 1 << 14;
constexpr char kEffects[] = "_effects";

json::Value describe(const runtime::TensorType& type) {
  return json::Object{
      {"dtype", static_cast<int>(type.dtype)},
      {"shape", type.shape.hasRank() ? json::Value(json::Array(type.shape.dims())) : nullptr}};
}

std::string shapeMessage(const Shape& shape) {
  std::string bytes;
  pbf_writer writer(bytes);
  for (int64_t dim : shape)
    pbf_writer(writer, TensorShapeProto::dim).add_int64(Dim::size, dim);
  if (!shape.hasRank())
    writer.add_bool(TensorShapeProto::unknown_rank, true);
  return bytes;
}

std::string listValue(llvm::function_ref<void(pbf_writer&)> write) {
  std::string list, value;
  pbf_writer writer(list);
  write(writer);
  pbf_writer(value).add_message(AttrValue::list, list);
  return value;
}

std::string feedName(int number) { return "_argument" + std::to_string(number); }

} // namespace

std::string inputName(StringRef node, int index) {
  return index == Port::kControl ? "^" + node.str()
         : index                 ? node.str() + ":" + std::to_string(index)
                                 : node.str();
}

NodeWriter& NodeWriter::text(const char* attribute, std::string_view value) {
  pbf_writer(attributes[attribute]).add_bytes(AttrValue::s, value.data(), value.size());
  return *this;
}

NodeWriter& NodeWriter::type(const char* attribute, DType dtype) {
  pbf_writer(attributes[attribute]).add_enum(AttrValue::type, static_cast<int>(dtype));
  return *this;
}

NodeWriter& NodeWriter::types(const char* attribute, llvm::ArrayRef<DType> dtypes) {
  attributes[attribute] = listValue([&](pbf_writer& list) {
    for (DType dtype : dtypes)
      list.add_enum(ListValue::type, static_cast<int>(dtype));
  });
  return *this;
}

std::string NodeWriter::bytes() const {
  std::string node;
  pbf_writer writer(node);
  writer.add_string(NodeDef::name, name);
  writer.add_string(NodeDef::op, op);
  for (const std::string& input : inputs)
    writer.add_string(NodeDef::input, input);
  writer.add_string(NodeDef::device, std::string(device));
  for (const auto& [key, value] : attributes) {
    pbf_writer entry(writer, NodeDef::attr);
    entry.add_string(AttrEntry::key, key);
    entry.add_message(AttrEntry::value, value);
  }
  return node;
}

Extract::Extract(const Job& job, const Part& part)
    : job_(job), scope_(part.scope), members_(llvm::from_range, part.nodes) {
  findOrder(part);
  llvm::SetVector<int> controls;
  for (auto [position, index] : llvm::enumerate(order_)) {
    const Dataflow::Node& node = job[index];
    // The names of plumbing hold serial numbers. A loop is known by the name of its predicate.
    bool isNameless =
        node.role == Role::Constant || (node.passesOn() && job.flow.loops[node.loop].predicate != index);
    names_[index] = isNameless ? "_" + std::to_string(position) : node.name.str();
    if (!members_.contains(index)) {
      if (!node.inputs.empty())
        controls.insert(index);
      continue;
    }
    for (Port input : node.inputs) {
      if (members_.contains(input.node) || isInlined(input.node))
        continue;
      if (input.index == Port::kControl)
        controls.insert(input.node);
      else if (feedNumbers_.try_emplace(input, feeds.size()).second)
        feeds.push_back(input);
    }
    std::set<int> used;
    if (job.isFetched(index))
      used.insert(node.dtypes.empty() ? Port::kControl : 0);
    for (auto [user, operand] : node.users)
      if (!members_.contains(user))
        used.insert(job[user].inputs[operand].index);
    if (used.erase(Port::kControl) || job.isPreserved(index))
      targets_.push_back(index);
    for (int output : used)
      results.push_back({index, output});
  }
  awaited.assign(controls.begin(), controls.end());
}

/// Each node comes right after what it needs, and the nodes of a loop or a branch stay together.
void Extract::findOrder(const Part& part) {
  auto byName = [&](int a, int b) { return job_[a].name > job_[b].name; };
  std::vector<int> roots;
  llvm::copy_if(part.nodes, std::back_inserter(roots), [&](int node) {
    return job_.isPreserved(node) ||
           llvm::any_of(job_[node].users, [&](Port use) { return !members_.contains(use.node); });
  });
  llvm::sort(roots, byName);
  std::vector<std::pair<int, bool>> stack;
  for (int root : roots)
    stack.emplace_back(root, false);
  for (llvm::DenseSet<int> seen; !stack.empty();) {
    auto [node, isDone] = stack.back();
    stack.pop_back();
    if (isDone)
      order_.push_back(node);
    if (isDone || !(members_.contains(node) || isInlined(node)) || !seen.insert(node).second)
      continue;
    stack.emplace_back(node, true);
    if (!members_.contains(node))
      continue;
    std::vector<int> needed;
    for (Port input : llvm::reverse(job_[node].inputs))
      needed.push_back(input.node);
    auto isControl = [](Port input) { return input.index == Port::kControl; };
    std::sort(needed.begin(), needed.begin() + llvm::count_if(job_[node].inputs, isControl), byName);
    for (int input : needed)
      stack.emplace_back(input, false);
  }

  llvm::DenseMap<int, size_t> starts;
  llvm::DenseMap<int, llvm::SmallVector<size_t, 4>> keys;
  for (auto [position, node] : llvm::enumerate(order_)) {
    auto& key = keys[node];
    for (int condition : *job_[node].conditions)
      key.push_back(starts.try_emplace(condition / 2, position).first->second);
    llvm::sort(key);
    key.push_back(position);
  }
  llvm::stable_sort(order_, [&](int a, int b) { return keys.at(a) < keys.at(b); });
}

bool Extract::isInlined(int node) const {
  return job_[node].role == Role::Constant && !job_.isPreserved(node) &&
         job_[node].definition.entry(NodeDef::attr, "value").serialized().size() <= kLargestConstant;
}

Shape Extract::shapeOf(Port port) const {
  Shape shape = job_.symbolicShape(port);
  const Policy::Argument* argument = shape.hasRank() ? nullptr : job_.argumentAt(port.node);
  shape = argument ? argument->shape : shape;
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape[axis] = argument ? -1 : std::max<int64_t>(shape[axis], -1);
  return shape;
}

std::optional<runtime::TensorType> Extract::variableAt(Port handle) const {
  if (job_.flow.dtypeOf(handle) != DType::Resource)
    return {};
  // A loop's Merge has its first value first.
  for (int steps = 0; job_[handle.node].passesOn() && steps < job_.size(); ++steps)
    handle = job_[handle.node].inputs[job_[handle.node].traits->is(Trait::Forwards) ? handle.index : 0];
  auto attribute = [&](const char* name) { return job_[handle.node].definition.entry(NodeDef::attr, name); };
  if (int64_t dtype = attribute("dtype").integer(AttrValue::type); dtype && job_[handle.node].inputs.empty())
    return {{decodeDType(dtype), decodeShape(attribute("shape").message(AttrValue::shape))}};
  auto dtypes =
      attribute("_handle_dtypes").message(AttrValue::list).numbers(ListValue::type, Encoding::Varint);
  auto shapes = attribute("_handle_shapes").message(AttrValue::list).messages(ListValue::shape);
  if (dtypes.size() != 1 || shapes.size() != 1)
    return {};
  return {{decodeDType(static_cast<int64_t>(dtypes[0])), decodeShape(shapes[0])}};
}

NodeWriter Extract::copyOf(int index) const {
  const Dataflow::Node& node = job_[index];
  NodeWriter copy{names_.at(index), node.op.str()};
  for (auto [name, value] : node.definition.entries(NodeDef::attr))
    if (!name.starts_with('_'))
      copy.attributes.emplace(name, value.serialized());
  if (!members_.contains(index))
    return copy;
  std::set<std::string> controls;
  for (Port input : node.inputs) {
    if (input.index != Port::kControl)
      copy.inputs.push_back(names_.contains(input.node) ? inputName(names_.at(input.node), input.index)
                                                        : feedName(feedNumbers_.at(input)));
    else if (members_.contains(input.node))
      controls.insert(inputName(names_.at(input.node), input.index));
  }
  llvm::append_range(copy.inputs, controls);
  // A list may have been declared with less of a shape than is inferred.
  if (node.passesOn() || node.role == Role::Constant || node.traits->is(Op::TensorListElementShape))
    return copy;
  copy.attributes["_output_shapes"] = listValue([&](pbf_writer& list) {
    for (Port port{index, 0}; port.index < std::ssize(node.dtypes); ++port.index) {
      // For a result that was not asked for, an op's shape function and its kernel often disagree.
      Shape shape = shapeOf(port);
      bool isUsed =
          llvm::any_of(node.users, [&](Port use) { return job_[use.node].inputs[use.index] == port; });
      list.add_message(ListValue::shape,
                       shapeMessage(isUsed && !llvm::is_contained(shape, 0) ? shape : Shape::unranked()));
    }
  });
  return copy;
}

PartSource Extract::source(llvm::function_ref<std::vector<runtime::TensorType>(Port)> elementsOf) const {
  PartSource source;
  pbf_writer graph(source.graph);
  json::Array described, elements, fetches;
  for (auto [number, feed] : llvm::enumerate(feeds)) {
    DType dtype = job_.flow.dtypeOf(feed);
    graph.add_message(GraphDef::node,
                      NodeWriter{feedName(number), "Placeholder"}.type("dtype", dtype).bytes());
    std::optional<runtime::TensorType> variable = variableAt(feed);
    std::vector<runtime::TensorType> held = elementsOf(feed);
    described.push_back(
        json::Object{{"tensor", feedName(number) + ":0"},
                     {"type", describe({dtype, variable || !held.empty() ? Shape() : shapeOf(feed)})},
                     {"variable", variable ? describe(*variable) : nullptr}});
    elements.push_back(json::Array(llvm::map_range(held, describe)));
  }
  std::vector<StringRef> ops;
  for (int node : order_) {
    graph.add_message(GraphDef::node, copyOf(node).bytes());
    ops.push_back(job_[node].op);
  }
  // The compiler keeps the checks of an op that another waits for.
  NodeWriter effects{kEffects, "NoOp"};
  json::Array targets{kEffects};
  for (int target : targets_) {
    if (job_[target].outputConditions[0] == scope_)
      effects.inputs.push_back(inputName(names_.at(target), Port::kControl));
    else
      targets.push_back(names_.at(target));
  }
  graph.add_message(GraphDef::node, effects.bytes());
  graph.add_message(GraphDef::versions, std::string(Message(job_.item.graph).bytes(GraphDef::versions)));
  for (Port result : results)
    fetches.push_back(names_.at(result.node) + ":" + std::to_string(result.index));

  source.ops = opListOf(job_.item, std::move(ops));
  llvm::raw_string_ostream(source.interface) << json::Value(json::Object{
      {"feeds", std::move(described)},
      {"elements", std::move(elements)},
      {"fetches", std::move(fetches)},
      {"targets", std::move(targets)},
      {"options", llvm::expectedToOptional(json::parse(job_.policy.options)).value_or(nullptr)}});
  llvm::BLAKE3 hash;
  for (const std::string& text : {source.graph, source.interface})
    hash.update(text);
  source.key = llvm::toHex(hash.final(), /*LowerCase=*/true);
  return source;
}

} // namespace tensorspool::optimizer
