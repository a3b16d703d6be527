#include "ObjectGraph.h"

#include <llvm/ADT/StringMap.h>

namespace tensorspool {

using namespace proto;

namespace {

std::vector<Message> nodesOf(Message metaGraph) {
  return metaGraph.message(MetaGraphDef::graph_def).messages(GraphDef::node);
}

std::string_view calleeOf(Message node) {
  return node.entry(NodeDef::attr, "f").message(AttrValue::func).bytes(NameAttrList::name);
}

Message objectAt(const std::vector<Message>& objects, uint64_t id) {
  return id < objects.size() ? objects[id] : Message();
}

} // namespace

std::map<ResourceName, std::string> capturedVariableKeys(Message metaGraph, Message checkpointGraph) {
  std::vector<Message> nodes = nodesOf(metaGraph),
                       objects = checkpointGraph.messages(TrackableObjectGraph::nodes);
  llvm::StringMap<Message> byName, functions;
  for (Message node : nodes)
    byName[node.bytes(NodeDef::name)] = node;
  for (const auto& [name, function] :
       metaGraph.message(MetaGraphDef::object_graph_def).entries(SavedObjectGraph::concrete_functions))
    functions[name] = function;

  std::map<ResourceName, std::string> keys;
  for (Message node : nodes) {
    std::vector<uint64_t> captured =
        functions.lookup(calleeOf(node)).numbers(SavedConcreteFunction::bound_inputs, Encoding::Varint);
    std::vector<std::string_view> inputs = node.strings(NodeDef::input);
    std::erase_if(inputs, [](std::string_view input) { return input.starts_with('^'); });
    // What a function captures comes after its arguments.
    for (auto [input, id] : llvm::zip(llvm::reverse(inputs), llvm::reverse(captured)))
      if (std::optional<ResourceName> variable = resourceMadeBy(byName.lookup(input)))
        for (Message tensor : objectAt(objects, id).messages(TrackableObject::attributes))
          if (tensor.bytes(SerializedTensor::name) == "VARIABLE_VALUE")
            keys[*variable] = tensor.bytes(SerializedTensor::checkpoint_key);
  }
  return keys;
}

std::vector<std::string> callsOfSignature(Message metaGraph, std::string_view signature) {
  std::vector<Message> objects =
      metaGraph.message(MetaGraphDef::object_graph_def).messages(SavedObjectGraph::nodes);
  auto child = [&](Message parent, std::string_view name) {
    for (Message reference : parent.messages(SavedObject::children))
      if (reference.bytes(ObjectReference::local_name) == name)
        return objectAt(objects, reference.integer(ObjectReference::node_id));
    return Message();
  };
  std::string_view function = child(child(objectAt(objects, 0), "signatures"), signature)
                                  .message(SavedObject::bare_concrete_function)
                                  .bytes(SavedBareConcreteFunction::concrete_function_name);
  for (Message node : nodesOf(metaGraph))
    if (!function.empty() && calleeOf(node) == function)
      return {std::string(node.bytes(NodeDef::name))};
  return {};
}

} // namespace tensorspool
