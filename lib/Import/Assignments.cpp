// What the restore and init ops of a saved model set its variables to.
#include "Frames.h"
#include "NodeTable.h"
#include "tensorspool/Import/Survey.h"
#include "tensorspool/Proto/Tensors.h"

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

std::string_view calleeOf(Message node) {
  std::string_view op = node.bytes(NodeDef::op);
  return op.ends_with("PartitionedCall")
             ? attributeOf(node, "f").message(AttrValue::func).bytes(NameAttrList::name)
             : op;
}

/// Whether the op writes to its first input, if that is a variable.
bool writesVariable(StringRef op) {
  op.consume_front("Resource");
  return op.starts_with("Assign") || (op.starts_with("Scatter") && op != "ScatterNd") ||
         op == "StridedSliceAssign";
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
      if (writesVariable(op) && inputs.size() >= 2)
        record(trace(&scope, inputs[0]),
               op == "Assign" || op == "AssignVariableOp" ? trace(&scope, inputs[1]) : Source());
      StringRef callee = calleeOf(node);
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
    // A value that is computed is beyond us, and the one that it replaces must not be used in its stead.
    assignments[name] = {.constant = [] { return Tensor(); }};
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

std::map<std::string, Assignment> findAssignments(std::string_view graphDef, const std::string& node) {
  AssignmentFinder finder{Message(graphDef)};
  finder.visit({NodeTable(Message(graphDef), {.targets = {node}})});
  return std::move(finder.assignments);
}

} // namespace tensorspool
