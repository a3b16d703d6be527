#include "OpKernels.h"

namespace tensorspool::interop {

using namespace runtime;

void registerOp(const OpDefinition& definition, void* (*create)(TF_OpKernelConstruction*),
                std::variant<Compute, ComputeLater> compute, void (*destroy)(void*)) {
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(definition.name);
  for (const char* input : definition.inputs)
    TF_OpDefinitionBuilderAddInput(op, input);
  for (const char* output : definition.outputs)
    TF_OpDefinitionBuilderAddOutput(op, output);
  for (const char* attribute : definition.attributes)
    TF_OpDefinitionBuilderAddAttr(op, attribute);
  if (definition.isStateful) // TensorFlow takes even `false` for a yes.
    TF_OpDefinitionBuilderSetIsStateful(op, true);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
  Status status;
  TF_RegisterOpDefinition(op, status);
  status.check();
  auto kernelOn = [&](const char* device) {
    const Compute* now = std::get_if<Compute>(&compute);
    return now ? TF_NewKernelBuilder(definition.name, device, create, *now, destroy)
               : TF_NewAsyncKernelBuilder(definition.name, device, create, std::get<ComputeLater>(compute),
                                          destroy);
  };
  TF_RegisterKernelBuilder(definition.name, kernelOn("CPU"), status);
  status.check();
  if (!definition.runsAnywhere)
    return;
  TF_KernelBuilder* kernel = kernelOn("DEFAULT");
  for (const auto* arguments : {&definition.inputs, &definition.outputs})
    for (std::string_view argument : *arguments)
      TF_KernelBuilder_HostMemory(kernel, std::string(argument.substr(0, argument.find(':'))).c_str());
  TF_RegisterKernelBuilder(definition.name, kernel, status);
  status.check();
}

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

std::string optionalAttribute(TF_OpKernelConstruction* construction, const char* name) {
  return TF_OpKernelConstruction_HasAttr(construction, name, Status()) ? attribute(construction, name) : "";
}

std::vector<Owned<TF_Tensor>> inputsOf(TF_OpKernelContext* context) {
  Status status;
  std::vector<Owned<TF_Tensor>> inputs;
  for (int index = 0, count = TF_NumInputs(context); index < count; ++index) {
    TF_Tensor* input = nullptr;
    TF_GetInput(context, index, &input, status);
    status.check();
    inputs.emplace_back(input);
  }
  return inputs;
}

void setOutput(TF_OpKernelContext* context, int index, const TF_Tensor* tensor) {
  Status status;
  TF_SetOutput(context, index, tensor, status);
  status.check();
}

Status currentFailure(const std::function<std::string(const Origin&)>& placeOf) {
  Status status;
  try {
    throw;
  } catch (const Error& error) {
    TF_SetStatus(status, static_cast<int>(error.code),
                 (error.message + (placeOf ? placeOf(error.origin) : "")).c_str());
  } catch (const std::bad_alloc&) {
    TF_SetStatus(status, static_cast<int>(Code::ResourceExhausted), "Out of memory");
  } catch (const std::exception& error) {
    TF_SetStatus(status, static_cast<int>(Code::Internal), error.what());
  }
  return status;
}

} // namespace tensorspool::interop
