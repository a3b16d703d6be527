#include "DLPack.h"

#include "tensorspool/runtime/cuda/Device.h"

#include <nanobind/stl/vector.h>

namespace tensorspool::python {

using namespace runtime;

namespace {

nb::dlpack::dtype dlpackTypeOf(DType dtype) {
  using enum nb::dlpack::dtype_code;
  auto code = dtype == DType::Bool       ? Bool
              : dtype == DType::BFloat16 ? Bfloat
              : isFloating(dtype)        ? Float
              : isComplex(dtype)         ? Complex
              : isSigned(dtype)          ? Int
                                         : UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * sizeOf(dtype)), 1};
}

bool isRowMajor(const ForeignArray& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0 && array.size() > 0; stride *= array.shape(axis))
    if (array.shape(axis) > 1 && array.stride(axis) != stride)
      return false;
  return true;
}

} // namespace

DType dtypeOf(const ForeignArray& array) {
  using enum DType;
  for (DType dtype : {Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, BFloat16,
                      Float32, Float64, Complex64, Complex128})
    if (array.dtype() == dlpackTypeOf(dtype))
      return dtype;
  throw nb::type_error("An array on the GPU has a dtype that tensorspool does not support");
}

Tensor borrow(const ForeignArray& array, int gpu, DType dtype, std::string_view name) {
  require(array.device_id() == gpu, "The input '", name, "' is on \"cuda:", array.device_id(),
          "\", but the code runs on \"cuda:", gpu, "\"");
  require(!holdsObjects(dtype) && array.dtype() == dlpackTypeOf(dtype), "The input '", name,
          "' must have dtype ", dtype, ". An array on the GPU is not converted");
  require(isRowMajor(array), "The input '", name,
          "' is on the GPU, and so must be contiguous and in row-major order");
  return cuda::borrowOn(gpu, dtype, Shape(std::span(array.shape_ptr(), array.ndim())), array.data());
}

nb::object lend(Tensor tensor, int gpu) {
  auto* kept = new Tensor(std::move(tensor));
  nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  std::vector<size_t> shape(kept->shape().begin(), kept->shape().end());
  nb::object exporter =
      nb::ndarray<nb::array_api>(kept->data<void>(), shape.size(), shape.data(), owner, nullptr,
                                 dlpackTypeOf(kept->dtype()), nb::device::cuda::value, gpu)
          .cast(nb::rv_policy::reference);
  return nb::make_tuple(exporter, shape);
}

} // namespace tensorspool::python
