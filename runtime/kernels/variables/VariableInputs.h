// How a kernel reaches the variable that a handle names, which may be the call's own or TensorFlow's.
#pragma once

#include "common/Inputs.h"
#include "tensorspool/runtime/VariableView.h"

namespace tensorspool::runtime {

/// Null unless the tensor is the handle of a variable that lives in TensorFlow.
inline VariableView* viewOf(const Tensor& tensor) {
  auto* variable = tensor.dtype() == DType::Resource ? objectAs<Variable>(firstObjectIn(tensor)) : nullptr;
  return variable ? variable->view : nullptr;
}

/// A kernel whose first input is the handle of a variable.
template <void (*Run)(KernelCall&)>
void onVariable(KernelCall& call) {
  if (VariableView* view = viewOf(call.input(0)))
    view->begin();
  onHandle<Variable, Run>(call);
}

inline Variable& variableIn(const Tensor& handle) {
  auto* variable = objectAs<Variable>(firstObjectIn(handle));
  require(variable != nullptr, "The resource is not a variable of this function");
  return *variable;
}

inline const Tensor& valueOfVariable(const Tensor& handle) {
  Variable& variable = variableIn(handle);
  if (variable.view)
    variable.view->load();
  if (!variable.value.hasValue())
    fail(Code::FailedPrecondition,
         "Could not find the variable. This could mean that it is uninitialized or has been deleted.");
  return variable.value;
}

inline const Tensor& valueOfVariable(const Tensor& handle, DType dtype) {
  const Tensor& value = valueOfVariable(handle);
  require(value.dtype() == dtype, "Trying to access variable with wrong dtype. Expected ", value.dtype(),
          " got ", dtype);
  return value;
}

/// Costs no read of the value.
inline Shape shapeOfVariable(const Tensor& handle) {
  VariableView* view = variableIn(handle).view;
  return view ? view->shape() : valueOfVariable(handle).shape();
}

/// For an op that reads a part of its variable: whether TensorFlow has done the op.
inline bool isReadOnHost(KernelCall& call) {
  VariableView* view = variableIn(call.input(0)).view;
  return view && view->readOnHost(call);
}

/// For an op that updates its first `count` inputs: whether TensorFlow has done the op. Every update asks
/// this first, once it has made the checks that TensorFlow would make only half way through.
inline bool isUpdatedOnHost(KernelCall& call, Change change, int count = 1) {
  VariableView* view = variableIn(call.input(0)).view;
  return view && view->updateOnHost(call, change, count);
}

/// The same for taking samples from a generator: its state before, if TensorFlow has moved it on.
inline Tensor drawnOnHost(const Tensor& handle, uint64_t samples) {
  VariableView* view = variableIn(handle).view;
  return view ? view->drawOnHost(samples) : Tensor();
}

/// The value in memory that nobody else sees, for an update that was checked against this type and shape.
inline Tensor& valueToUpdate(const Tensor& handle, DType dtype, const Shape& shape) {
  const Shape& found = valueOfVariable(handle, dtype).shape();
  require(found == shape, "Cannot update variable with shape ", found, " using a Tensor with shape ", shape,
          ", shapes must be equal.");
  Tensor& value = variableIn(handle).value;
  value.makeWritable();
  return value;
}

} // namespace tensorspool::runtime
