#include "tensorspool/Import/Resources.h"

#include "NodeTable.h"

#include <llvm/ADT/SetVector.h>

namespace tensorspool {

using namespace importer;
using namespace proto;
using llvm::StringRef;

namespace {

/// The shared name of what TensorFlow shares with nothing.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// Of these nodes of the top-level graph, and of all the functions that they lead to.
std::set<ResourceName> resourcesOf(llvm::ArrayRef<Message> nodes, const Library& library) {
  std::set<ResourceName> resources;
  llvm::SetVector<StringRef> functions;
  auto add = [&](llvm::ArrayRef<Message> nodes, StringRef function) {
    for (Message node : nodes) {
      if (std::optional<ResourceName> name = resourceMadeBy(node, function))
        resources.insert(*name);
      functions.insert_range(functionsNamedBy(node, library));
    }
  };
  add(nodes, "");
  for (size_t next = 0; next < functions.size(); ++next)
    add(library.function(functions[next])->messages(FunctionDef::node_def), functions[next]);
  return resources;
}

/// The nodes reached from these through the inputs of those that `follows`.
std::vector<Message> ancestors(const NodeTable& table, llvm::ArrayRef<StringRef> roots,
                               llvm::function_ref<bool(Message)> follows) {
  llvm::SetVector<StringRef> names(roots.begin(), roots.end());
  std::vector<Message> nodes;
  for (size_t next = 0; next < names.size(); ++next)
    if (follows(nodes.emplace_back(table.node(names[next]))))
      for (StringRef input : nodes.back().strings(NodeDef::input))
        names.insert(TensorName(input).node);
  return nodes;
}

bool isGroup(Message node) { return node.bytes(NodeDef::op) == "NoOp"; }

} // namespace

ResourceName resourceName(std::string_view container, std::string_view sharedName, bool usesNodeName,
                          const runtime::Origin& origin) {
  ResourceName name{std::string(container == "localhost" ? "" : container), std::string(sharedName)};
  if (sharedName.empty() || sharedName == kAnonymous)
    name.name = usesNodeName || origin.function.empty() ? origin.node : origin.function + "/" + origin.node;
  return name;
}

std::optional<ResourceName> resourceMadeBy(Message node, std::string_view function) {
  StringRef op = node.bytes(NodeDef::op);
  if (!llvm::is_contained({"VarHandleOp", "VariableV2", "Variable"}, op) && !op.contains("HashTable"))
    return std::nullopt;
  auto attribute = [&](std::string_view name) { return node.entry(NodeDef::attr, name); };
  return resourceName(attribute("container").bytes(AttrValue::s),
                      attribute("shared_name").bytes(AttrValue::s),
                      attribute("use_node_name_sharing").integer(AttrValue::b),
                      {op.str(), std::string(node.bytes(NodeDef::name)), std::string(function)});
}

Initialisers neededInitialisers(std::string_view graphDef, const std::vector<std::string>& initOps,
                                const GraphSignature& signature) {
  Initialisers needed;
  if (initOps.empty())
    return needed;
  Library library(Message(graphDef), {});
  NodeTable table(Message(graphDef), signature);
  std::vector<StringRef> roots;
  for (const std::string& name : initOps)
    roots.push_back(TensorName(name).node);

  std::vector<std::pair<StringRef, std::set<ResourceName>>> parts;
  for (Message node : ancestors(table, roots, isGroup))
    if (StringRef name = node.bytes(NodeDef::name); !isGroup(node))
      parts.emplace_back(name, resourcesOf(ancestors(table, name, [](Message) { return true; }), library));
  if (parts.empty())
    return needed;

  std::set<ResourceName> wanted = resourcesOf(table.needed(), library);
  auto takeIfWanted = [&](const auto& part) {
    const auto& [target, resources] = part;
    if (llvm::none_of(resources, [&](const ResourceName& name) { return wanted.contains(name); }))
      return false;
    needed.targets.push_back(target.str());
    needed.resources.insert(resources.begin(), resources.end());
    wanted.insert(resources.begin(), resources.end());
    return true;
  };
  while (std::erase_if(parts, takeIfWanted) > 0) {
  }
  return needed;
}

} // namespace tensorspool
