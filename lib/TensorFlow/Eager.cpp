#include "tensorspool/TensorFlow/Eager.h"

#include "tensorspool/runtime/Error.h"

#include <cstring>

namespace tensorspool::interop {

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
  Owned<TFE_TensorHandle> handle(TFE_NewTensorHandleFromTensor(eagerContext(), tensor, status));
  status.check();
  return handle;
}

Owned<TFE_TensorHandle> shareHandle(TFE_TensorHandle* handle) {
  return Owned<TFE_TensorHandle>(TFE_TensorHandleCopySharingTensor(handle, Status()));
}

EagerOp::EagerOp(const char* name) : op_(TFE_NewOp(eagerContext(), name, status_)) { status_.check(); }

EagerOp& EagerOp::on(const std::string& device) {
  TFE_OpSetDevice(get(), device.c_str(), status_);
  status_.check();
  return *this;
}

EagerOp& EagerOp::input(TFE_TensorHandle* handle) {
  TFE_OpAddInput(get(), handle, status_);
  status_.check();
  return *this;
}

EagerOp& EagerOp::input(TF_Tensor* tensor) { return input(newHandle(tensor, status_).get()); }

EagerOp& EagerOp::type(const char* attribute, TF_DataType dtype) {
  TFE_OpSetAttrType(get(), attribute, dtype);
  return *this;
}

std::vector<Handle> EagerOp::execute(int outputCount) {
  std::vector<TFE_TensorHandle*> made(outputCount);
  TFE_Execute(get(), made.data(), &outputCount, status_);
  status_.check();
  std::vector<Handle> handles;
  handles.reserve(made.size());
  for (TFE_TensorHandle* handle : made)
    handles.emplace_back(handle, Deleter());
  return handles;
}

std::vector<Owned<TF_Tensor>> EagerOp::run(int outputCount, bool* copiedFromDevice) {
  std::vector<Handle> handles = execute(outputCount);
  std::vector<Owned<TF_Tensor>> outputs;
  outputs.reserve(handles.size());
  for (const auto& handle : handles)
    outputs.push_back(resolve(handle.get(), status_, copiedFromDevice));
  return outputs;
}

} // namespace tensorspool::interop
