#include "tensorspool/Import/Survey.h"

#include "NodeTable.h"
#include "References.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SetVector.h>

namespace tensorspool {

using namespace importer;
using namespace proto;
using llvm::StringRef;

namespace {

bool mustCompile(Message owner, uint32_t attributes) {
  return owner.entry(attributes, "_XlaMustCompile").integer(AttrValue::b);
}

/// Visits all but the calls. A function is visited twice if XLA compiles only some of its calls.
void forEachNeededNode(Message graphDef, const GraphSignature& signature, bool followsXla,
                       llvm::function_ref<void(runtime::Origin, bool isInXla)> visit) {
  Library library(graphDef, {});
  llvm::SetVector<std::pair<StringRef, int>> functions;
  auto add = [&](const NodeTable& table, StringRef function, bool isInXla) {
    for (Message node : table.needed()) {
      if (StringRef op = node.bytes(NodeDef::op); !library.function(op))
        visit({op.str(), std::string(node.bytes(NodeDef::name)), function.str()}, isInXla);
      for (StringRef callee : functionsNamedBy(node, library))
        functions.insert({library.implementationOf(callee),
                          followsXla && (isInXla || mustCompile(node, NodeDef::attr) ||
                                         mustCompile(*library.function(callee), FunctionDef::attr))});
    }
  };
  add(NodeTable(graphDef, signature), "", false);
  for (size_t next = 0; next < functions.size(); ++next) {
    auto [name, isInXla] = functions[next];
    add(NodeTable(*library.function(name), library), name, isInXla);
  }
}

} // namespace

std::vector<runtime::Origin> neededNodes(std::string_view graphDef, const GraphSignature& signature) {
  std::vector<runtime::Origin> origins;
  forEachNeededNode(Message(graphDef), signature, false,
                    [&](runtime::Origin origin, bool) { origins.push_back(std::move(origin)); });
  return origins;
}

std::vector<runtime::Origin> drawsLeftToXla(std::string_view graphDef, const GraphSignature& signature) {
  std::vector<runtime::Origin> origins;
  if (graphDef.find("_XlaMustCompile") == std::string_view::npos)
    return origins;
  std::vector<StringRef> structural = structuralOps();
  forEachNeededNode(Message(graphDef), signature, true, [&](runtime::Origin origin, bool isInXla) {
    if (isInXla && origin.op.starts_with("Stateless") && !llvm::is_contained(structural, origin.op))
      origins.push_back(std::move(origin));
  });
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
