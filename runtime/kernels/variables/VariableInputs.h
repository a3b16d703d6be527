#pragma once

#include "common/Inputs.h"
#include "tensorspool/runtime/Variable.h"

namespace tensorspool::runtime {

inline Variable& variableIn(const Tensor& handle) {
  auto* variable = objectAs<Variable>(firstObjectIn(handle));
  require(variable != nullptr, "The resource is not a variable of this function");
  return *variable;
}

inline const Tensor& valueOfVariable(const Tensor& handle) {
  const Tensor& value = variableIn(handle).value;
  if (!value.hasValue())
    fail(Code::FailedPrecondition,
         "Could not find the variable. This could mean that it is uninitialized or has been deleted.");
  return value;
}

inline const Tensor& valueOfVariable(const Tensor& handle, DType dtype) {
  const Tensor& value = valueOfVariable(handle);
  require(value.dtype() == dtype, "Trying to access variable with wrong dtype. Expected ", value.dtype(),
          " got ", dtype);
  return value;
}

/// The value in memory that nobody else sees, for an update that can no longer fail.
inline Tensor& valueToUpdate(const Tensor& handle) {
  Variable& variable = variableIn(handle);
  variable.value.makeWritable();
  variable.written = true;
  return variable.value;
}

} // namespace tensorspool::runtime
