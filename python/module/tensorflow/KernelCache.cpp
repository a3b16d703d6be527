#include "KernelCache.h"

#include "Values.h"

#include <atomic>

namespace tensorspool::python {
namespace {

constexpr char kOp[] = "TensorspoolKernelWatch";
std::atomic<int64_t> generation = 0;

void passOn(void*, TF_OpKernelContext* context) {
  Status status;
  TF_Tensor* input = nullptr;
  TF_GetInput(context, 0, &input, status);
  if (Owned<TF_Tensor> owned{input})
    TF_SetOutput(context, 0, input, status);
}

} // namespace

void registerKernelWatch() {
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(kOp);
  TF_OpDefinitionBuilderAddInput(op, "input: float");
  TF_OpDefinitionBuilderAddOutput(op, "output: float");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
  Status status;
  TF_RegisterOpDefinition(op, status);
  status.check();
  auto create = [](TF_OpKernelConstruction*) -> void* { return &generation; };
  TF_RegisterKernelBuilder(kOp, TF_NewKernelBuilder(kOp, "CPU", create, passOn, [](void*) { ++generation; }),
                           status);
  status.check();
}

int64_t kernelGeneration() {
  static int64_t watched = -1;
  if (generation != watched) {
    EagerOp(kOp).onCpu().input(toTensorFlow(runtime::Tensor::zeros(runtime::DType::Float32, {}))).result();
    watched = generation;
  }
  return watched;
}

} // namespace tensorspool::python
