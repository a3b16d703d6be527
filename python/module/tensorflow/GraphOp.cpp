#include "GraphOp.h"

#include "CompiledFunction.h"
#include "Interrupts.h"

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

std::string attribute(TF_OpKernelConstruction* construction, const char* name) {
  Status status;
  int32_t count = 0, size = 0;
  TF_OpKernelConstruction_GetAttrSize(construction, name, &count, &size, status);
  status.check();
  std::string value(size, '\0');
  if (size > 0)
    TF_OpKernelConstruction_GetAttrString(construction, name, value.data(), size, status);
  status.check();
  return value;
}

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

/// The status of the exception being handled.
Status caught(const std::string& places = {}) {
  Status status;
  try {
    throw;
  } catch (const Error& error) {
    TF_SetStatus(status, static_cast<int>(error.code),
                 (error.message + placeOf(error.origin, places)).c_str());
  } catch (const std::bad_alloc&) {
    TF_SetStatus(status, static_cast<int>(Code::ResourceExhausted), "Out of memory");
  } catch (const std::exception& error) {
    TF_SetStatus(status, static_cast<int>(Code::Internal), error.what());
  }
  return status;
}

void* create(TF_OpKernelConstruction* construction) try {
  auto get = [&](const char* name) { return attribute(construction, name); };
  if (std::string format = get("format"); format != kFormat)
    fail(Code::FailedPrecondition, "This op was made by another version of tensorspool. Its format is '",
         format, "', and this version reads '", kFormat,
         "'. Install one version everywhere, and trace again.");
  // TensorFlow's hash of a graph skips such a name, so a script may be moved or edited.
  bool hasPlaces = TF_OpKernelConstruction_HasAttr(construction, "_places", Status());
  Source source(get("graph"), get("ops"), get("interface"));
  return new GraphKernel{CompiledFunction::shared(get("key"), source)->restarted(),
                         hasPlaces ? get("_places") : "", get("tokens")};
} catch (const std::exception&) {
  TF_OpKernelConstruction_Failure(construction, caught());
  return nullptr;
}

void compute(void* state, TF_OpKernelContext* context) {
  const auto& kernel = *static_cast<GraphKernel*>(state);
  try {
    Interruptible running(AtCtrlC::StopUnlessNearlyDone);
    Status status;
    std::vector<Owned<TF_Tensor>> inputs;
    for (int index = 0, count = TF_NumInputs(context); index < count; ++index) {
      TF_Tensor* input = nullptr;
      TF_GetInput(context, index, &input, status);
      status.check();
      inputs.emplace_back(input);
    }
    std::vector<Tensor> results = kernel.function->call(std::move(inputs), running.flag());
    for (int index = 0; index < std::ssize(results); ++index) {
      auto convert = kernel.tokens.at(index) == '1' ? toTensorFlowOrToken : toTensorFlow;
      TF_SetOutput(context, index, convert(results[index]), status);
      status.check();
    }
  } catch (const std::exception&) {
    TF_OpKernelContext_Failure(context, caught(kernel.places));
  }
}

void registerOp(const char* name, bool isStateful) {
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(op, "args: Tin");
  TF_OpDefinitionBuilderAddOutput(op, "results: Tout");
  for (const char* attribute :
       {"Tin: list(type) >= 0", "Tout: list(type) >= 0", "key: string", "graph: string", "ops: string",
        "interface: string", "format: string", "tokens: string"})
    TF_OpDefinitionBuilderAddAttr(op, attribute);
  TF_OpDefinitionBuilderSetIsStateful(op, isStateful);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
  Status status;
  TF_RegisterOpDefinition(op, status);
  status.check();
  auto destroy = [](void* state) { delete static_cast<GraphKernel*>(state); };
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", create, compute, destroy), status);
  status.check();
}

} // namespace

void registerGraphOps() {
  registerOp("TensorspoolCall", false);
  registerOp("StatefulTensorspoolCall", true);
}

} // namespace tensorspool::python
