#include "tensorspool/Model/Model.h"

namespace tensorspool {
namespace {

std::string withPort(const std::string& tensor) {
  return tensor.find(':') == std::string::npos ? tensor + ":0" : tensor;
}

/// A key of the signature is taken for its tensor.
std::vector<Endpoint> named(const std::vector<std::string>& names, const std::vector<Endpoint>& signature) {
  std::vector<Endpoint> endpoints;
  for (const std::string& name : names) {
    auto keyed = std::ranges::find(signature, name, &Endpoint::key);
    endpoints.push_back(keyed != signature.end() ? *keyed : Endpoint{name, withPort(name)});
  }
  return endpoints;
}

/// The candidates that the outputs need, and the placeholders that they need beyond those.
std::vector<Endpoint> neededInputs(const SavedGraph& saved, const Interface& interface) {
  GraphSignature signature;
  for (const Endpoint& input : interface.inputs)
    signature.feeds.push_back({input.tensor});
  for (const Endpoint& output : interface.outputs)
    signature.fetches.push_back(output.tensor);
  std::vector<Endpoint> inputs;
  for (size_t index : neededFeeds(saved.graphDef(), signature))
    inputs.push_back(interface.inputs[index]);
  for (const auto& [op, node, function] : neededNodes(saved.graphDef(), signature))
    if (function.empty() && (op == "Placeholder" || op == "PlaceholderV2"))
      inputs.push_back({node + ":0", node + ":0"});
  return inputs;
}

} // namespace

Interface chooseInterface(const SavedGraph& saved, const ModelOptions& options) {
  Interface interface;
  if (saved.isSavedModel() &&
      (!options.outputs || llvm::is_contained(saved.signatureNames(), options.signature)))
    interface = saved.signature(options.signature);

  if (options.outputs)
    interface.outputs = named(*options.outputs, interface.outputs);
  else if (!saved.isSavedModel())
    for (const std::string& node : finalNodes(saved.graphDef(), saved.opList()))
      interface.outputs.push_back({node + ":0", node + ":0"});
  runtime::require(!interface.outputs.empty(), "The model has no outputs. Name the tensors to fetch");

  if (options.inputs)
    interface.inputs = named(*options.inputs, interface.inputs);
  else if (options.outputs || !saved.isSavedModel())
    interface.inputs = neededInputs(saved, interface);
  return interface;
}

} // namespace tensorspool
