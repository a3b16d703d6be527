#include "Eager.h"

#include "tensorspool/runtime/Error.h"

#include <cstring>

namespace tensorspool::python {

void Status::check() const {
  if (int code = TF_GetCode(*this))
    throw runtime::Error(static_cast<runtime::Code>(code), TF_Message(*this));
}

Owned<TF_Tensor> resolve(TFE_TensorHandle* handle, const Status& status, bool* copiedFromDevice) {
  if (copiedFromDevice) {
    const char* device = TFE_TensorHandleBackingDeviceName(handle, status);
    status.check();
    *copiedFromDevice |= std::strstr(device, "CPU:") == nullptr;
  }
  Owned<TF_Tensor> tensor(TFE_TensorHandleResolve(handle, status));
  status.check();
  return tensor;
}

Owned<TFE_TensorHandle> newHandle(TF_Tensor* tensor, const Status& status) {
  Owned<TFE_TensorHandle> handle(TFE_NewTensorHandleFromTensor(eagerContext, tensor, status));
  status.check();
  return handle;
}

EagerOp::EagerOp(const char* name) : op_(TFE_NewOp(eagerContext, name, status_)) { status_.check(); }

EagerOp& EagerOp::onCpu() {
  TFE_OpSetDevice(get(), "/device:CPU:0", status_);
  status_.check();
  return *this;
}

EagerOp& EagerOp::input(TF_Tensor* tensor) {
  TFE_OpAddInput(get(), newHandle(tensor, status_).get(), status_);
  status_.check();
  return *this;
}

EagerOp& EagerOp::type(const char* attribute, TF_DataType dtype) {
  TFE_OpSetAttrType(get(), attribute, dtype);
  return *this;
}

std::vector<Owned<TF_Tensor>> EagerOp::run(int outputCount, bool* copiedFromDevice) {
  std::vector<TFE_TensorHandle*> made(outputCount);
  TFE_Execute(get(), made.data(), &outputCount, status_);
  status_.check();
  std::vector<Owned<TFE_TensorHandle>> handles(made.begin(), made.end());
  std::vector<Owned<TF_Tensor>> outputs;
  outputs.reserve(handles.size());
  for (const auto& handle : handles)
    outputs.push_back(resolve(handle.get(), status_, copiedFromDevice));
  return outputs;
}

} // namespace tensorspool::python
