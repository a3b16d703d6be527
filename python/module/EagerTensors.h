// Python's eager tensors. These need the GIL.
#pragma once

#include "Module.h"
#include "tensorspool/TensorFlow/Values.h"

namespace tensorspool::python {

inline PyTypeObject* eagerTensorType;

inline bool isEagerTensor(nb::handle value) { return Py_TYPE(value.ptr()) == eagerTensorType; }

inline TFE_TensorHandle* handleOf(nb::handle tensor) {
  if (!isEagerTensor(tensor))
    nb::raise_type_error("Expected an eager tensor, but got %s", nb::repr(tensor).c_str());
  return EagerTensor_Handle(tensor.ptr());
}

inline nb::object newEagerTensor(Owned<TFE_TensorHandle> handle) {
  PyObject* tensor = EagerTensorFromHandle(handle.release(), false);
  if (!tensor)
    throw nb::python_error();
  return nb::steal(tensor);
}

inline nb::object newEagerTensor(TF_Tensor* tensor) { return newEagerTensor(newHandle(tensor, Status())); }

} // namespace tensorspool::python
