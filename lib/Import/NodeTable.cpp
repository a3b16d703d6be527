#include "NodeTable.h"

namespace tensorspool::importer {

using namespace proto;
using llvm::StringRef;
using runtime::require;

TensorName::TensorName(StringRef text) {
  isControl = text.consume_front("^");
  auto [head, last] = text.rsplit(':');
  if (unsigned number = 0; !last.getAsInteger(10, number) && number <= INT_MAX) {
    index = static_cast<int>(number);
    text = head;
  }
  std::tie(node, output) = text.split(':');
}

NodeTable::NodeTable(Message graphDef, const GraphSignature& signature) {
  index(graphDef.messages(GraphDef::node));
  for (auto [position, feed] : llvm::enumerate(signature.feeds)) {
    TensorName name(feed.tensor);
    require(!name.isControl && name.output.empty(), "'", feed.tensor, "' is not the name of a tensor");
    require(arguments_.try_emplace({name.node, name.index}, position).second, "The tensor '", feed.tensor,
            "' is fed twice");
  }
  std::vector<StringRef> roots(signature.fetches.begin(), signature.fetches.end());
  std::vector<std::string> targets;
  for (const std::string& target : signature.targets)
    targets.push_back("^" + TensorName(target).node.str());
  llvm::append_range(roots, targets);
  keep(std::move(roots));
}

NodeTable::NodeTable(Message functionDef, Library& library) : isFunction_(true) {
  index(functionDef.messages(FunctionDef::node_def));
  for (auto [position, input] :
       llvm::enumerate(functionDef.message(FunctionDef::signature).messages(OpDef::input_arg)))
    arguments_[{input.bytes(ArgDef::name), 0}] = static_cast<int>(position);
  std::vector<StringRef> roots;
  for (uint32_t field : {FunctionDef::ret, FunctionDef::control_ret})
    for (Message entry : functionDef.messages(field))
      roots.emplace_back(entry.bytes(StringEntry::value));
  for (Message node : nodes_)
    if (const OpSignature* signature = library.signature(node.bytes(NodeDef::op));
        signature && signature->stateful)
      roots.emplace_back(node.bytes(NodeDef::name));
  keep(std::move(roots));
}

std::vector<Message> NodeTable::needed() const {
  std::vector<Message> nodes;
  for (auto [index, node] : llvm::enumerate(nodes_))
    if (needed_[index])
      nodes.push_back(node);
  return nodes;
}

std::optional<int> NodeTable::argument(const TensorName& name) const {
  auto found = arguments_.find({name.node, name.index});
  if (found == arguments_.end() || !name.output.empty())
    return {};
  if (name.isControl && !isFunction_ && !node(name.node).bytes(NodeDef::op).starts_with("Placeholder"))
    return {};
  return found->second;
}

void NodeTable::index(std::vector<Message> nodes) {
  nodes_ = std::move(nodes);
  needed_.resize(nodes_.size());
  indices_.reserve(nodes_.size());
  for (auto [index, node] : llvm::enumerate(nodes_)) {
    std::string_view name = node.bytes(NodeDef::name);
    require(indices_.try_emplace(name, index).second, "Two nodes have the name '", name, "'");
  }
}

int NodeTable::indexOf(StringRef name) const {
  auto found = indices_.find(name);
  if (found != indices_.end())
    return found->second;
  std::string hint;
  constexpr unsigned kMostEdits = 3;
  unsigned fewestEdits = kMostEdits + 1;
  for (Message node : nodes_) {
    StringRef other = node.bytes(NodeDef::name);
    if (unsigned edits = name.take_front(200).edit_distance(other, true, kMostEdits); edits < fewestEdits) {
      fewestEdits = edits;
      hint = ". Did you mean '" + other.str() + "'?";
    }
  }
  runtime::fail(runtime::Code::InvalidArgument, "The graph has no node named '", std::string_view(name), "'",
                hint);
}

void NodeTable::keep(std::vector<StringRef> names) {
  while (!names.empty()) {
    TensorName name(names.back());
    names.pop_back();
    if (std::optional<int> position = argument(name)) {
      usedArguments_.insert(*position);
    } else if (int index = indexOf(name.node); !needed_[index]) {
      needed_[index] = true;
      llvm::append_range(names, nodes_[index].strings(NodeDef::input));
    }
  }
}

} // namespace tensorspool::importer
