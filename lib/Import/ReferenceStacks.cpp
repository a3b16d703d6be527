#include "References.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Builders.h>

namespace tensorspool::importer {

using namespace mlir;

namespace {

const OpSignature kStatefulOp{.stateful = true}, kPureOp;

StringRef resourceVersion(StringRef op) {
  for (StringRef version : {"StackV2", "StackPushV2", "StackPopV2", "StackCloseV2"})
    if (version.drop_back(2) == op)
      return version;
  return "";
}

bool passesOn(const Node& node) {
  return llvm::is_contained({"Enter", "Exit", "Identity", "Merge", "NextIteration", "Switch"}, node.op);
}

bool carriesHandle(const Node& node, int output) { return node.op != "Merge" || output == 0; }

/// The node that makes a stack, then all that its handle reaches. Empty if it reaches any other op.
std::vector<int> nodesOfStack(const Graph& graph, int stack, ArrayRef<SmallVector<Port, 2>> users) {
  llvm::SetVector<int, std::vector<int>> found;
  found.insert(stack);
  for (size_t next = 0; next < found.size(); ++next) {
    int index = found[next];
    const Node& node = graph.nodes[index];
    if (index != stack && !passesOn(node))
      continue;
    if (llvm::is_contained(graph.results, Port{index, 0}))
      return {};
    for (auto [user, input] : users[index]) {
      const Node& other = graph.nodes[user];
      if (!carriesHandle(node, other.inputs[input].index))
        continue;
      if (!passesOn(other) && (input > 0 || resourceVersion(other.op).empty()))
        return {};
      found.insert(user);
    }
  }
  return found.takeVector();
}

void rewriteStack(Graph& graph, ArrayRef<int> nodes) {
  Builder builder(graph.nodes[nodes[0]].types[0].getContext());
  Type resource = tf::ResourceType::get(builder.getContext(), {});
  for (int index : nodes) {
    Node& node = graph.nodes[index];
    for (auto [output, type] : llvm::enumerate(node.types))
      if (index == nodes[0] || (passesOn(node) && carriesHandle(node, output)))
        type = UnrankedTensorType::get(resource);
    if (passesOn(node)) {
      node.attributes.set("T", TypeAttr::get(resource));
    } else {
      node.op = resourceVersion(node.op);
      node.signature = &kStatefulOp;
    }
  }
  Node& stack = graph.nodes[nodes[0]];
  auto scalar = RankedTensorType::get({}, builder.getI32Type());
  Node noLimit{.name = stack.name,
               .op = "Const",
               .signature = &kPureOp,
               .controls = stack.controls,
               .types = {scalar},
               .position = stack.position};
  noLimit.attributes.set("dtype", TypeAttr::get(scalar.getElementType()));
  noLimit.attributes.set("value", DenseElementsAttr::get(scalar, int32_t{-1}));
  stack.inputs = {Port{static_cast<int>(graph.nodes.size()), 0}};
  graph.nodes.push_back(std::move(noLimit));
}

} // namespace

void rewriteReferenceStacks(Graph& graph) {
  if (llvm::none_of(graph.nodes, [](const Node& node) { return node.op == "Stack"; }))
    return;
  int count = static_cast<int>(graph.nodes.size());
  std::vector<SmallVector<Port, 2>> users(count); // Each is a node, and the number of its input.
  for (int index = 0; index < count; ++index)
    for (auto [input, port] : llvm::enumerate(graph.nodes[index].inputs))
      users[port.node].push_back({index, static_cast<int>(input)});
  for (int index = 0; index < count; ++index)
    if (graph.nodes[index].op == "Stack")
      if (std::vector<int> nodes = nodesOfStack(graph, index, users); !nodes.empty())
        rewriteStack(graph, nodes);
}

} // namespace tensorspool::importer
