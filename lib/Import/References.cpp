#include "References.h"

#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/IR/TypeUtilities.h>

#include <map>
#include <set>

namespace tensorspool::importer {

using namespace mlir;

namespace {

/// Only says that a node runs in order, as a rewritten one has been checked already.
const OpSignature kStatefulOp{.stateful = true};

constexpr std::pair<StringRef, StringRef> kResourceVersions[] = {
    {"Assign", "AssignVariableOp"},           {"AssignAdd", "AssignAddVariableOp"},
    {"AssignSub", "AssignSubVariableOp"},     {"IsVariableInitialized", "VarIsInitializedOp"},
    {"ScatterAdd", "ResourceScatterAdd"},     {"ScatterDiv", "ResourceScatterDiv"},
    {"ScatterMax", "ResourceScatterMax"},     {"ScatterMin", "ResourceScatterMin"},
    {"ScatterMul", "ResourceScatterMul"},     {"ScatterNdAdd", "ResourceScatterNdAdd"},
    {"ScatterNdSub", "ResourceScatterNdSub"}, {"ScatterNdUpdate", "ResourceScatterNdUpdate"},
    {"ScatterSub", "ResourceScatterSub"},     {"ScatterUpdate", "ResourceScatterUpdate"}};

constexpr StringRef kReferencePassers[] = {"RefEnter", "RefExit",          "RefIdentity",
                                           "RefMerge", "RefNextIteration", "RefSwitch"};

StringRef resourceVersion(StringRef op) {
  const auto* row = llvm::find_if(kResourceVersions, [&](const auto& row) { return row.first == op; });
  return row == std::end(kResourceVersions) ? "" : row->second;
}

bool isVariable(const Node& node) { return node.op == "VariableV2" || node.op == "Variable"; }

/// Whether the outputs are the first input's memory.
bool passesOn(const Node& node) {
  if (node.op == "Enter")
    return cast<BoolAttr>(node.attributes.get("is_constant")).getValue();
  return node.op == "Identity" || node.op == "Switch" ||
         (!resourceVersion(node.op).empty() && node.op != "IsVariableInitialized");
}

class Rewriter {
public:
  explicit Rewriter(Graph& graph) : graph_(graph), valueTypes_(graph.nodes.size()) {}

  void run() {
    findHandles();
    int count = static_cast<int>(graph_.nodes.size());
    for (int index = graph_.argumentCount; index < count; ++index)
      if (graph_.nodes[index].op == "Switch" && isHandle(graph_.nodes[index].inputs[1]))
        readPredicate(index);
    for (int index = graph_.argumentCount; index < count; ++index)
      rewrite(index);

    // A fetched variable is read last.
    for (Port& result : graph_.results)
      if (isHandle(result))
        result = addRead(result, {.position = count});
  }

private:
  bool isHandle(Port port) const { return port.node < std::ssize(valueTypes_) && valueTypes_[port.node]; }
  Type handleType(int node) const {
    return RankedTensorType::get({}, tf::ResourceType::get(valueTypes_[node].getContext(), {}));
  }

  void findHandles() {
    std::vector<SmallVector<int, 2>> aliases(graph_.nodes.size());
    std::vector<int> pending;
    for (auto [index, node] : llvm::enumerate(graph_.nodes)) {
      if (isVariable(node))
        pending.push_back(index);
      else if (passesOn(node))
        aliases[node.inputs[0].node].push_back(index);
    }
    while (!pending.empty()) {
      int index = pending.back();
      pending.pop_back();
      valueTypes_[index] = cast<TensorType>(graph_.nodes[index].types[0]);
      llvm::append_range(pending, aliases[index]);
    }
  }

  Port add(Node node) {
    graph_.nodes.push_back(std::move(node));
    return {static_cast<int>(graph_.nodes.size()) - 1, 0};
  }

  /// `read` has its position and what it must follow.
  Port addRead(Port handle, Node read) {
    TensorType type = valueTypes_[handle.node];
    read.name = graph_.nodes[handle.node].name;
    read.op = "ReadVariableOp";
    read.signature = &kStatefulOp;
    read.attributes.set("dtype", TypeAttr::get(type.getElementType()));
    read.inputs = {handle};
    read.types = {type};
    return add(std::move(read));
  }

  /// The Switch nodes of one branch must agree, so those that wait for the same nodes share one read.
  void readPredicate(int index) {
    const Node& user = graph_.nodes[index];
    std::set<int> controls(user.controls.begin(), user.controls.end());
    Port handle = user.inputs[1];
    for (; graph_.nodes[handle.node].op == "Identity"; handle = graph_.nodes[handle.node].inputs[0])
      controls.insert(graph_.nodes[handle.node].controls.begin(), graph_.nodes[handle.node].controls.end());
    auto [read, isNew] = predicates_.try_emplace({handle, controls});
    if (isNew)
      read->second = addRead(handle, {.controls = llvm::to_vector<1>(controls), .position = user.position});
    graph_.nodes[index].inputs[1] = read->second;
  }

  /// Reads the handles among the node's inputs from `first` on, once all else that the node needs has run.
  void readInputs(int index, size_t first) {
    for (size_t position = first; position < graph_.nodes[index].inputs.size(); ++position) {
      const Node& user = graph_.nodes[index];
      if (!isHandle(user.inputs[position]))
        continue;
      Node read{.position = user.position};
      if (user.op != "Merge") {
        read.controls = user.controls;
        for (Port input : user.inputs)
          read.controls.push_back(input.node);
      }
      Port value = addRead(user.inputs[position], std::move(read));
      graph_.nodes[index].inputs[position] = value;
    }
  }

  void rewrite(int index) {
    Node* node = &graph_.nodes[index];
    StringRef version = resourceVersion(node->op);
    bool takesHandle =
        !node->inputs.empty() && isHandle(node->inputs[0]) && (passesOn(*node) || !version.empty());
    if (!takesHandle &&
        llvm::any_of(node->signature->inputs, [](const auto& input) { return input.isReference; }) &&
        !llvm::is_contained({"Switch", "Enter", "Exit", "Merge", "NextIteration", "Identity"}, node->op))
      return; // Left as it is, to be reported as unsupported.
    readInputs(index, takesHandle);
    node = &graph_.nodes[index];

    if (isVariable(*node)) {
      if (cast<StringAttr>(node->attributes.get("shared_name")).empty())
        node->attributes.set("shared_name", StringAttr::get(handleType(index).getContext(), node->name));
      node->op = "VarHandleOp";
      node->types = {handleType(index)};
    } else if (takesHandle && version.empty()) {
      node->types.assign(node->types.size(), handleType(index));
      node->attributes.set("T", TypeAttr::get(getElementTypeOrSelf(handleType(index))));
    } else if (takesHandle) {
      Node update = *node;
      update.op = version;
      update.signature = &kStatefulOp;
      if (Attribute dtype = update.attributes.get("T"))
        update.attributes.set("dtype", dtype);
      if (!isHandle({index, 0})) {
        *node = std::move(update);
        return;
      }
      // The node itself stays as the variable after the update.
      update.types.clear();
      node->op = "Identity";
      node->inputs.truncate(1);
      node->types = {handleType(index)};
      node->attributes.assign({{"T", TypeAttr::get(getElementTypeOrSelf(handleType(index)))}});
      int updated = add(std::move(update)).node;
      graph_.nodes[index].controls = {updated};
    }
  }

  Graph& graph_;
  std::vector<TensorType> valueTypes_; ///< Set for each node whose outputs become handles.
  std::map<std::pair<Port, std::set<int>>, Port> predicates_;
};

} // namespace

void rewriteReferences(Graph& graph) {
  for (Node& node : graph.nodes)
    if (llvm::is_contained(kReferencePassers, node.op))
      node.op.consume_front("Ref");
  if (llvm::any_of(graph.nodes, isVariable))
    Rewriter(graph).run();
  rewriteReferenceStacks(graph);
}

std::vector<StringRef> referenceOps() {
  std::vector<StringRef> ops{"Stack", "StackClose", "StackPop", "StackPush", "Variable", "VariableV2"};
  llvm::append_range(ops, kReferencePassers);
  llvm::append_range(ops, llvm::make_first_range(kResourceVersions));
  return ops;
}

} // namespace tensorspool::importer
