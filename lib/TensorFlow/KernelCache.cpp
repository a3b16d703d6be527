#include "tensorspool/TensorFlow/KernelCache.h"

#include "OpKernels.h"

#include <atomic>

namespace tensorspool::interop {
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
  auto create = [](TF_OpKernelConstruction*) -> void* { return &generation; };
  registerOp({kOp, {"input: float"}, {"output: float"}}, create, passOn, [](void*) { ++generation; });
}

int64_t kernelGeneration() {
  static int64_t watched = -1;
  if (generation != watched) {
    EagerOp(kOp).onCpu().input(toTensorFlow(runtime::Tensor::zeros(runtime::DType::Float32, {}))).result();
    watched = generation;
  }
  return watched;
}

} // namespace tensorspool::interop
