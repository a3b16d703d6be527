#include "tensorspool/Import/Survey.h"

#include "Frames.h"
#include "NodeTable.h"
#include "References.h"
#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSet.h>

namespace tensorspool {

using namespace importer;
using namespace proto;
using llvm::StringRef;
using runtime::Tensor;

namespace {

Message attributeOf(Message node, std::string_view name) {
  return node.lookUp(NodeDef::attr, name).value_or(Message());
}

std::string_view functionIn(Message value) {
  return value.message(AttrValue::func).bytes(NameAttrList::name);
}

Tensor filled(const runtime::Shape& shape, const Tensor& values) {
  if (values.shape() == shape)
    return values;
  runtime::require(values.rank() == 0, "Expected a scalar to fill a variable with");
  Tensor tensor(values.dtype(), shape);
  for (int64_t offset = 0, end = tensor.bytes(); offset < end; offset += values.bytes())
    copyElements(values.dtype(), tensor.data() + offset, values.data(), 1);
  return tensor;
}

Tensor constantOf(Message node) {
  Message value = attributeOf(node, "value").message(AttrValue::tensor);
  return filled(decodeShape(value.message(TensorProto::tensor_shape)), decodeTensorOrSplat(value));
}

/// Follows the tensors of a restore or initialisation graph through calls and identities.
class AssignmentFinder {
public:
  explicit AssignmentFinder(Message graphDef) : library_(graphDef, Message()) {}

  /// A graph, or one call of a function.
  struct Scope {
    const NodeTable& table;
    const Scope* caller = nullptr;
    std::vector<std::string_view> arguments; ///< Named as the caller names them.
    int depth = 0;
  };

  void visit(const Scope& scope) {
    for (Message node : scope.table.needed()) {
      StringRef op = node.bytes(NodeDef::op);
      std::vector<std::string_view> inputs = node.strings(NodeDef::input);
      if ((op == "Assign" || op == "AssignVariableOp") && inputs.size() >= 2)
        record(trace(&scope, inputs[0]), trace(&scope, inputs[1]));
      StringRef callee = op.ends_with("PartitionedCall") ? StringRef(functionIn(attributeOf(node, "f"))) : op;
      const Message* function = library_.function(callee);
      if (function && scope.depth < kMaxNesting && visited_.insert(callee).second)
        visit({NodeTable(*function, library_), &scope, inputs, scope.depth + 1});
    }
  }

  std::map<std::string, Assignment> assignments;

private:
  struct Source {
    const Scope* scope = nullptr;
    Message node;
    int output = 0;

    StringRef op() const { return node.bytes(NodeDef::op); }
  };

  static Source trace(const Scope* scope, StringRef tensor) {
    for (int step = 0; step < 4 * kMaxNesting; ++step) {
      TensorName name(tensor);
      if (std::optional<int> argument = scope->table.argument(name)) {
        if (*argument >= std::ssize(scope->arguments))
          break;
        tensor = scope->arguments[*argument];
        scope = scope->caller;
        continue;
      }
      Source source{scope, scope->table.node(name.node), name.index};
      if (source.op() != "Identity" || !source.node.has(NodeDef::input))
        return source;
      tensor = source.node.strings(NodeDef::input)[0];
    }
    return {};
  }

  static std::optional<Message> constantInput(const Source& source, size_t index) {
    std::vector<std::string_view> inputs = source.node.strings(NodeDef::input);
    Source input = index < inputs.size() ? trace(source.scope, inputs[index]) : Source();
    return input.op() == "Const" ? std::optional(input.node) : std::nullopt;
  }

  /// One restore op names every variable, so its lists are decoded once.
  std::string stringAt(Message constant, int index) {
    Tensor& strings = strings_[constant.serialized().data()];
    if (!strings.hasValue())
      strings = constantOf(constant);
    runtime::require(strings.dtype() == runtime::DType::String && index < strings.size(),
                     "The restore op has fewer names than outputs");
    const auto* text = strings.object<runtime::String>(index);
    return text ? text->text : "";
  }

  void record(const Source& variable, const Source& value) {
    if (!llvm::is_contained({"VarHandleOp", "VariableV2", "Variable"}, variable.op()))
      return;
    std::string name(attributeOf(variable.node, "shared_name").bytes(AttrValue::s));
    if (name.empty())
      name = variable.node.bytes(NodeDef::name);
    if (value.op() == "Const") {
      assignments[name] = {.constant = [node = value.node] { return constantOf(node); }};
    } else if (value.op() == "Fill") {
      if (auto dims = constantInput(value, 0), element = constantInput(value, 1); dims && element)
        assignments[name] = {.constant = [=] {
          return filled(runtime::Shape(constantOf(*dims).integers()), constantOf(*element));
        }};
    } else if (value.op() == "RestoreV2") {
      if (auto keys = constantInput(value, 1), slices = constantInput(value, 2); keys && slices)
        assignments[name] = {stringAt(*keys, value.output), stringAt(*slices, value.output)};
    }
  }

  Library library_;
  llvm::StringSet<> visited_;
  llvm::DenseMap<const char*, Tensor> strings_;
};

} // namespace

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
        functions.insert(functionIn(value));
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

std::map<std::string, Assignment> findAssignments(std::string_view graphDef, const std::string& node) {
  AssignmentFinder finder{Message(graphDef)};
  finder.visit({NodeTable(Message(graphDef), {.targets = {node}})});
  return std::move(finder.assignments);
}

} // namespace tensorspool
