// Owners of TensorFlow's objects, and running its ops one at a time. None of this needs the GIL.
#pragma once

#include "tensorspool/TensorFlow/CApi.h"

#include <memory>
#include <vector>

namespace tensorspool::interop {

struct Deleter {
  void operator()(TF_Buffer* buffer) const { TF_DeleteBuffer(buffer); }
  void operator()(TF_Graph* graph) const { TF_DeleteGraph(graph); }
  void operator()(TF_ImportGraphDefOptions* options) const { TF_DeleteImportGraphDefOptions(options); }
  void operator()(TF_Status* status) const { TF_DeleteStatus(status); }
  void operator()(TF_Tensor* tensor) const { TF_DeleteTensor(tensor); }
  void operator()(TFE_TensorHandle* handle) const { TFE_DeleteTensorHandle(handle); }
  void operator()(TFE_Op* op) const { TFE_DeleteOp(op); }
};
template <class T>
using Owned = std::unique_ptr<T, Deleter>;
/// A tensor on any device.
using Handle = std::shared_ptr<TFE_TensorHandle>;

class Status {
public:
  operator TF_Status*() const { return status_.get(); }
  /// Throws runtime::Error unless the last call went well.
  void check() const;

private:
  Owned<TF_Status> status_{TF_NewStatus()};
};

/// The handle's tensor in this process's memory. Sets `*copiedFromDevice` if it lives on an accelerator.
Owned<TF_Tensor> resolve(TFE_TensorHandle* handle, const Status& status, bool* copiedFromDevice = nullptr);
Owned<TFE_TensorHandle> newHandle(TF_Tensor* tensor, const Status& status);
Owned<TFE_TensorHandle> shareHandle(TFE_TensorHandle* handle);

class EagerOp {
public:
  explicit EagerOp(const char* name);
  TFE_Op* get() const { return op_.get(); }
  const Status& status() const { return status_; }

  /// An op that takes a resource runs where that lives, whatever this says. Empty lets TensorFlow choose.
  EagerOp& on(const std::string& device);
  EagerOp& onCpu() { return on("/device:CPU:0"); }
  EagerOp& input(TFE_TensorHandle* handle);
  EagerOp& input(TF_Tensor* tensor);
  EagerOp& type(const char* attribute, TF_DataType dtype);
  std::vector<Handle> execute(int outputCount);
  /// The same, with the outputs in this process's memory.
  std::vector<Owned<TF_Tensor>> run(int outputCount, bool* copiedFromDevice = nullptr);
  Owned<TF_Tensor> result() { return std::move(run(1)[0]); }

private:
  Status status_;
  Owned<TFE_Op> op_;
};

} // namespace tensorspool::interop
