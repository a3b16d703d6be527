// Arrays on a GPU, as other libraries hand them over and take them.
#pragma once

#include "Module.h"
#include "tensorspool/runtime/Tensor.h"

#include <nanobind/ndarray.h>

namespace tensorspool::python {

/// Keeps another library's array alive. Python makes one of what `__dlpack__` returns.
struct ForeignArray : nb::ndarray<nb::ro> {};

runtime::DType dtypeOf(const ForeignArray& array);
/// A view, which must not outlive the array. Errors call it the input `name`.
runtime::Tensor borrow(const ForeignArray& array, int gpu, runtime::DType dtype, std::string_view name);
/// An object with `__dlpack__` and its shape, for a tensor that runtime::cuda::handOver() gave.
nb::object lend(runtime::Tensor tensor, int gpu);

} // namespace tensorspool::python
