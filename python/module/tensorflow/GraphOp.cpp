#include "GraphOp.h"

#include "CompiledFunction.h"
#include "Interrupts.h"
#include "OpKernels.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>

namespace tensorspool::python {

using namespace runtime;

namespace {

/// Of the op's attributes, which `_native.py` writes. Another process may have made the op.
constexpr std::string_view kFormat = "tensorspool call 1";

struct GraphKernel {
  std::shared_ptr<CompiledFunction> function;
  /// JSON: each node's op and where the user wrote it, by "function/node".
  std::string places;
  /// A character per result: '1' where a token may stand for it.
  std::string tokens;
};

std::string placeOf(const Origin& origin, const std::string& places) {
  llvm::json::Value table = llvm::expectedToOptional(llvm::json::parse(places)).value_or(nullptr);
  const llvm::json::Object* nodes = table.getAsObject();
  // The function is followed by "function/node" of each call that led to it, where it has several.
  auto keys = llvm::to_vector_of<std::string>(llvm::split(origin.function, " called by "));
  keys[0] += "/" + origin.node;
  std::string text;
  for (const std::string& key : keys)
    if (auto place = nodes ? nodes->getString(key) : std::nullopt)
      text += text.empty() ? "\n  " + place->str() : "\n  called from " + place->split(" at ").second.str();
  return text;
}

void* create(TF_OpKernelConstruction* construction) try {
  auto get = [&](const char* name) { return attribute(construction, name); };
  if (std::string format = get("format"); format != kFormat)
    fail(Code::FailedPrecondition, "This op was made by another version of tensorspool. Its format is '",
         format, "', and this version reads '", kFormat,
         "'. Install one version everywhere, and trace again.");
  // TensorFlow's hash of a graph skips such a name, so a script may be moved or edited.
  std::string places = optionalAttribute(construction, "_places");
  Source source(get("graph"), get("ops"), get("interface"));
  return new GraphKernel{CompiledFunction::shared(get("key"), source)->restarted(), std::move(places),
                         get("tokens")};
} catch (const std::exception&) {
  TF_OpKernelConstruction_Failure(construction, currentFailure());
  return nullptr;
}

void compute(void* state, TF_OpKernelContext* context) {
  const auto& kernel = *static_cast<GraphKernel*>(state);
  try {
    Interruptible running(AtCtrlC::StopUnlessNearlyDone);
    std::vector<Tensor> results = kernel.function->call(inputsOf(context), running.flag());
    for (int index = 0; index < std::ssize(results); ++index) {
      auto convert = kernel.tokens.at(index) == '1' ? toTensorFlowOrToken : toTensorFlow;
      setOutput(context, index, convert(results[index]));
    }
  } catch (const std::exception&) {
    TF_OpKernelContext_Failure(
        context, currentFailure([&](const Origin& origin) { return placeOf(origin, kernel.places); }));
  }
}

} // namespace

void registerGraphOps() {
  for (bool isStateful : {false, true})
    registerOp({isStateful ? "StatefulTensorspoolCall" : "TensorspoolCall",
                {"args: Tin"},
                {"results: Tout"},
                {"Tin: list(type) >= 0", "Tout: list(type) >= 0", "key: string", "graph: string",
                 "ops: string", "interface: string", "format: string", "tokens: string"},
                isStateful},
               create, compute, [](void* state) { delete static_cast<GraphKernel*>(state); });
}

} // namespace tensorspool::python
