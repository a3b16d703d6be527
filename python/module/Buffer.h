// The memory of a Python object, through the buffer protocol.
#pragma once

#include "Module.h"

// The stable ABI has these from Python 3.11 on. Python 3.10 exports the same, but does not declare them.
#if defined(Py_LIMITED_API) && !defined(PyBUF_STRIDED_RO)
extern "C" {
struct Py_buffer {
  void* buf;
  PyObject* obj;
  Py_ssize_t len, itemsize;
  int readonly, ndim;
  char* format;
  Py_ssize_t *shape, *strides, *suboffsets;
  void* internal;
};
PyAPI_FUNC(int) PyObject_GetBuffer(PyObject* object, Py_buffer* view, int flags);
PyAPI_FUNC(int) PyBuffer_ToContiguous(void* to, const Py_buffer* view, Py_ssize_t bytes, char order);
PyAPI_FUNC(void) PyBuffer_Release(Py_buffer* view);
}
#define PyBUF_CONTIG 0x9
#define PyBUF_STRIDED_RO 0x18
#endif

namespace tensorspool::python {

struct ArrayBuffer : Py_buffer {
  ArrayBuffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), this, flags) != 0)
      throw nb::python_error();
  }
  ArrayBuffer(const ArrayBuffer&) = delete;
  ~ArrayBuffer() { PyBuffer_Release(this); }
};

} // namespace tensorspool::python
