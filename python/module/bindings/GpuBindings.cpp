#include "DLPack.h"
#include "tensorspool/runtime/cuda/Device.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace tensorspool::python {
namespace {

std::map<std::string, int64_t> activity() {
  auto [launches, toDevice, toHost, givenUp] = runtime::cuda::activity();
  return {{"launches", launches}, {"to_device", toDevice}, {"to_host", toHost}, {"given_up", givenUp}};
}

const Bindings bindings([](nb::module_& module) {
  module.def("device_named", runtime::cuda::deviceNamed);
  module.def("open_gpu", runtime::cuda::open, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<ForeignArray>(module, "ForeignArray")
      .def(nb::init<nb::ndarray<nb::ro>>())
      .def_prop_ro("dtype", [](const ForeignArray& array) { return static_cast<int>(dtypeOf(array)); })
      .def_prop_ro("shape", [](const ForeignArray& array) {
        return std::vector(array.shape_ptr(), array.shape_ptr() + array.ndim());
      });
  module.def("gpu_activity", activity);
});

} // namespace
} // namespace tensorspool::python
