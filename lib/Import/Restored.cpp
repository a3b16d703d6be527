// A restore op only hands out the tensors of a checkpoint, so it is read rather than run. That lets the
// variables that nothing else assigns become constants.
#include "Frames.h"
#include "NodeTable.h"
#include "tensorspool/Import/Resources.h"
#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/StringSet.h>

#include <deque>

namespace tensorspool {

using namespace importer;
using namespace proto;
using llvm::StringRef;
using runtime::Tensor;

namespace {

std::string_view calleeOf(Message node) {
  std::string_view op = node.bytes(NodeDef::op);
  return op.ends_with("PartitionedCall")
             ? node.entry(NodeDef::attr, "f").message(AttrValue::func).bytes(NameAttrList::name)
             : op;
}

/// How many values the op stores in the resource that is its first input.
size_t storedValueCount(StringRef op) {
  return op == "Assign" || op == "AssignVariableOp" ? 1 : op == "LookupTableImportV2" ? 2 : 0;
}

/// Follows the tensors of a restore graph through calls and identities.
class RestoreReader {
public:
  RestoreReader(Message graphDef, const std::string& restoreOp)
      : library_(graphDef, Message()), graph_(graphDef, {.targets = {restoreOp}}) {
    visit({graph_});
  }

  std::map<ResourceName, std::vector<StoredTensor>> restored;

private:
  /// A graph, or one call of a function.
  struct Scope {
    const NodeTable& table;
    StringRef function;
    const Scope* caller = nullptr;
    std::vector<std::string_view> arguments; ///< Named as the caller names them.
    int depth = 0;
  };

  struct Source {
    const Scope* scope = nullptr;
    Message node;
    int output = 0;

    StringRef op() const { return node.bytes(NodeDef::op); }
  };

  /// Null unless the node is a call.
  const Scope* enter(const Scope& scope, Message node) {
    StringRef callee = calleeOf(node);
    const Message* function = library_.function(callee);
    if (!function || scope.depth >= kMaxNesting)
      return nullptr;
    const NodeTable& table = functions_.try_emplace(callee.str(), *function, library_).first->second;
    return &scopes_.emplace_back(table, callee, &scope, node.strings(NodeDef::input), scope.depth + 1);
  }

  void visit(const Scope& scope) {
    for (Message node : scope.table.needed()) {
      if (size_t count = storedValueCount(node.bytes(NodeDef::op)))
        record({&scope, node}, count);
      else if (const Scope* callee = enter(scope, node); callee && visited_.insert(callee->function).second)
        visit(*callee);
    }
  }

  std::string_view returnedTensor(StringRef name, int output) const {
    Message function = *library_.function(name);
    std::vector<Message> outputs = function.message(FunctionDef::signature).messages(OpDef::output_arg);
    runtime::require(output < std::ssize(outputs), "The function '", name.str(), "' has no output ", output);
    return function.entry(FunctionDef::ret, outputs[output].bytes(ArgDef::name)).serialized();
  }

  Source inputOf(const Source& user, size_t index) {
    std::vector<std::string_view> inputs = user.node.strings(NodeDef::input);
    if (index >= inputs.size())
      return {};
    const Scope* scope = user.scope;
    StringRef tensor = inputs[index];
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
      if (const Scope* callee = enter(*scope, source.node)) {
        tensor = returnedTensor(callee->function, name.index);
        scope = callee;
      } else if (source.op() == "Identity" && source.node.has(NodeDef::input)) {
        tensor = source.node.strings(NodeDef::input)[0];
      } else {
        return source;
      }
    }
    return {};
  }

  /// Has no value unless the input is a constant. One restore op names every variable, so each is decoded
  /// once.
  Tensor constantInput(const Source& user, size_t index) {
    Source input = inputOf(user, index);
    if (input.op() != "Const")
      return {};
    Tensor& value = constants_[input.node.serialized().data()];
    if (!value.hasValue())
      value = decodeFullTensor(input.node.entry(NodeDef::attr, "value").message(AttrValue::tensor));
    return value;
  }

  static std::string stringAt(const Tensor& strings, int index) {
    runtime::require(strings.dtype() == runtime::DType::String && index < strings.size(),
                     "The restore op has fewer names than outputs");
    const auto* text = strings.object<runtime::String>(index);
    return text ? text->text : "";
  }

  std::optional<StoredTensor> storedTensor(Source value) {
    std::optional<runtime::Shape> reshaped;
    if (Tensor dims = value.op() == "Reshape" ? constantInput(value, 1) : Tensor(); dims.hasValue()) {
      reshaped = runtime::Shape(dims.integers());
      value = inputOf(value, 0);
    }
    if (value.op() != "RestoreV2")
      return std::nullopt;
    Tensor keys = constantInput(value, 1), slices = constantInput(value, 2);
    if (!keys.hasValue() || !slices.hasValue())
      return std::nullopt;
    return StoredTensor{stringAt(keys, value.output), stringAt(slices, value.output), reshaped};
  }

  void record(const Source& store, size_t count) {
    Source resource = inputOf(store, 0);
    std::vector<StoredTensor>& tensors =
        restored[resourceMadeBy(resource.node, resource.scope ? resource.scope->function : "")
                     .value_or(ResourceName())];
    tensors.clear();
    for (size_t index = 1; index <= count; ++index)
      if (std::optional<StoredTensor> tensor = storedTensor(inputOf(store, index)))
        tensors.push_back(std::move(*tensor));
    if (tensors.size() < count)
      tensors.clear();
  }

  Library library_;
  NodeTable graph_;
  std::map<std::string, NodeTable> functions_; ///< A StringMap would leak where a constructor throws.
  std::deque<Scope> scopes_;
  llvm::StringSet<> visited_;
  llvm::DenseMap<const char*, Tensor> constants_;
};

} // namespace

std::map<ResourceName, std::vector<StoredTensor>> findRestored(std::string_view graphDef,
                                                               const std::string& restoreOp) {
  return RestoreReader(Message(graphDef), restoreOp).restored;
}

} // namespace tensorspool
