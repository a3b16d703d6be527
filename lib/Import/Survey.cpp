#include "tensorspool/Import/Survey.h"

#include "NodeTable.h"
#include "References.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SetVector.h>

namespace tensorspool {

using namespace importer;
using namespace proto;
using llvm::StringRef;

std::vector<runtime::Origin> neededNodes(std::string_view graphDef, const GraphSignature& signature) {
  Library library(Message(graphDef), {});
  std::vector<runtime::Origin> origins;
  llvm::SetVector<StringRef> functions;
  auto add = [&](const NodeTable& table, StringRef function) {
    for (Message node : table.needed()) {
      if (StringRef op = node.bytes(NodeDef::op); library.function(op))
        functions.insert(op);
      else
        origins.push_back({op.str(), std::string(node.bytes(NodeDef::name)), function.str()});
      for (const auto& [name, value] : node.entries(NodeDef::attr)) {
        functions.insert(value.message(AttrValue::func).bytes(NameAttrList::name));
        for (Message item : value.message(AttrValue::list).messages(ListValue::func))
          functions.insert(item.bytes(NameAttrList::name));
      }
    }
  };
  add(NodeTable(Message(graphDef), signature), "");
  for (size_t next = 0; next < functions.size(); ++next)
    if (const Message* function = library.function(functions[next]))
      add(NodeTable(*function, library), functions[next]);
  return origins;
}

std::vector<size_t> neededFeeds(std::string_view graphDef, const GraphSignature& signature) {
  NodeTable table(Message(graphDef), signature);
  std::vector<size_t> feeds;
  llvm::copy_if(llvm::seq(signature.feeds.size()), std::back_inserter(feeds),
                [&](size_t feed) { return table.usesArgument(feed); });
  return feeds;
}

std::vector<StringRef> structuralOps() {
  std::vector<StringRef> ops = referenceOps();
  llvm::append_values(ops, "Case", "Const", "ControlTrigger", "Enter", "Exit", "Identity", "IdentityN", "If",
                      "LoopCond", "Merge", "NextIteration", "NoOp", "PartitionedCall", "Placeholder",
                      "PlaceholderWithDefault", "PreventGradient", "Snapshot", "StatefulPartitionedCall",
                      "StatelessCase", "StatelessIf", "StatelessWhile", "StopGradient", "Switch",
                      "VarHandleOp", "While");
  return ops;
}

std::vector<std::string> finalNodes(std::string_view graphDef, std::string_view opList) {
  Library library{Message(graphDef), Message(opList)};
  std::vector<Message> nodes = Message(graphDef).messages(GraphDef::node);
  llvm::DenseSet<StringRef> used;
  llvm::DenseMap<StringRef, StringRef> ops;
  for (Message node : nodes) {
    ops[node.bytes(NodeDef::name)] = node.bytes(NodeDef::op);
    for (StringRef input : node.strings(NodeDef::input))
      used.insert(TensorName(input).node);
  }
  // TensorFlow 1 marks both sides of a branch, and gives out every variable of a loop, whether used or not.
  auto isLeftOver = [&](Message node, StringRef op) {
    StringRef source = ops.lookup(TensorName(node.strings(NodeDef::input)[0]).node);
    return op == "Exit" || (op == "Identity" && source == "Switch") ||
           node.bytes(NodeDef::name).ends_with("/pred_id");
  };
  std::vector<std::string> names;
  for (Message node : nodes) {
    StringRef name = node.bytes(NodeDef::name), op = node.bytes(NodeDef::op);
    const OpSignature* signature = library.signature(op);
    if (!used.contains(name) && node.has(NodeDef::input) && !isLeftOver(node, op) &&
        (!signature || !signature->outputs.empty()))
      names.push_back(name.str());
  }
  return names;
}

} // namespace tensorspool
