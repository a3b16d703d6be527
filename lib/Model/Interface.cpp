#include "tensorspool/Model/Model.h"

namespace tensorspool {
namespace {

std::string withPort(const std::string& tensor) {
  return tensor.find(':') == std::string::npos ? tensor + ":0" : tensor;
}

/// A node of a function has no one value, as the function may be called any number of times.
void refuseIfInFunction(const SavedGraph& saved, std::string_view tensor) {
  using namespace proto;
  auto holds = [node = tensor.substr(0, tensor.find(':'))](Message owner, uint32_t nodes) {
    return llvm::any_of(owner.messages(nodes),
                        [&](Message each) { return each.bytes(NodeDef::name) == node; });
  };
  Message graph(saved.graphDef());
  if (holds(graph, GraphDef::node))
    return;
  for (Message function : graph.message(GraphDef::library).messages(FunctionDefLibrary::function))
    runtime::require(!holds(function, FunctionDef::node_def), "'", tensor, "' lies inside the function ",
                     function.message(FunctionDef::signature).bytes(OpDef::name),
                     ", and cannot be an input or output. Save the model with a signature that has it");
}

/// A key of the signature is taken for its tensor.
std::vector<Endpoint> named(const SavedGraph& saved, const std::vector<std::string>& names,
                            const std::vector<Endpoint>& signature) {
  std::vector<Endpoint> endpoints;
  for (const std::string& name : names) {
    auto keyed = std::ranges::find(signature, name, &Endpoint::key);
    endpoints.push_back(keyed != signature.end() ? *keyed : Endpoint{name, withPort(name)});
    if (keyed == signature.end())
      refuseIfInFunction(saved, name);
  }
  return endpoints;
}

/// The candidates that the outputs need, and the placeholders that they need beyond those.
std::vector<Endpoint> neededInputs(const SavedGraph& saved, const Interface& interface) {
  GraphSignature signature = interface.signature();
  std::vector<Endpoint> inputs;
  for (size_t index : neededFeeds(saved.graphDef(), signature))
    inputs.push_back(interface.inputs[index]);
  for (const auto& [op, node, function] : neededNodes(saved.graphDef(), signature))
    if (function.empty() && (op == "Placeholder" || op == "PlaceholderV2"))
      inputs.push_back({node + ":0", node + ":0"});
  return inputs;
}

} // namespace

GraphSignature Interface::signature() const {
  GraphSignature signature{.targets = targets};
  for (const Endpoint& input : inputs)
    signature.feeds.push_back({input.tensor, input.type});
  for (const Endpoint& output : outputs)
    signature.fetches.push_back(output.tensor);
  return signature;
}

Interface chooseInterface(const SavedGraph& saved, const ModelOptions& options) {
  Interface interface;
  bool hasSignature = llvm::is_contained(saved.signatureNames(), options.signature) ||
                      (saved.isSavedModel() && !options.outputs);
  if (hasSignature)
    interface = saved.signature(options.signature);

  if (options.outputs) {
    interface.outputs = named(saved, *options.outputs, interface.outputs);
    interface.targets.clear();
  } else if (!hasSignature) {
    runtime::require(
        !saved.hasCheckpoint(),
        "A checkpoint's graph has no signature, and usually trains too. Name the tensors to fetch");
    for (const std::string& node : finalNodes(saved.graphDef(), saved.opList()))
      interface.outputs.push_back({node + ":0", node + ":0"});
  }
  runtime::require(!interface.outputs.empty() || (hasSignature && !options.outputs),
                   "The model has no outputs. Name the tensors to fetch");

  if (options.inputs)
    interface.inputs = named(saved, *options.inputs, interface.inputs);
  else if (options.outputs || !hasSignature)
    interface.inputs = neededInputs(saved, interface);
  return interface;
}

} // namespace tensorspool
