#include "Module.h"

#include "tensorspool/Driver/Compile.h"
#include "tensorspool/TensorFlow/Xla/Plan.h"
#include "tensorspool/runtime/Cores.h"
#include "tensorspool/runtime/Threads.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace tensorspool::python {
namespace {

std::vector<void (*)(nb::module_&)>& definitions() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

PyObject* errorType;
PyObject* unsupportedOpsType;
PyObject* refusalType;

void setError(PyObject* type, const runtime::Error& error, std::span<const runtime::Origin> origins) {
  nb::list places;
  for (const auto& [op, node, function] : origins)
    if (!op.empty() || !node.empty())
      places.append(nb::make_tuple(textOf(op), textOf(node), textOf(function)));
  PyErr_SetObject(type, nb::make_tuple(static_cast<int>(error.code), textOf(error.message), places).ptr());
}

void translateError(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UnsupportedOps& error) {
    setError(unsupportedOpsType, error, error.ops);
  } catch (const Refusal& error) {
    setError(refusalType, error, {&error.origin, 1});
  } catch (const runtime::Error& error) {
    setError(errorType, error, {&error.origin, 1});
  }
}

std::map<std::string, int64_t> counters() {
  const runtime::Counters& counts = runtime::counters();
  return {{"allocations", counts.allocations},
          {"deallocations", counts.deallocations},
          {"list_copies", counts.listCopies},
          {"forks", runtime::forkCount()}};
}

} // namespace

nb::object textOf(std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed too.
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

Bindings::Bindings(void (*define)(nb::module_&)) { definitions().push_back(define); }

} // namespace tensorspool::python

NB_MODULE(_core, module) {
  using namespace tensorspool;
  using namespace tensorspool::python;
  // TensorFlow's registries keep traced functions, and so our objects, until the process ends.
  nb::set_leak_warnings(false);
  errorType = PyErr_NewException("tensorspool._core.Error", nullptr, nullptr);
  unsupportedOpsType = PyErr_NewException("tensorspool._core.UnsupportedOps", errorType, nullptr);
  refusalType = PyErr_NewException("tensorspool._core.XlaRefusal", errorType, nullptr);
  module.attr("XlaRefusal") = nb::handle(refusalType);
  module.attr("Error") = nb::handle(errorType);
  module.attr("UnsupportedOps") = nb::handle(unsupportedOpsType);
  nb::register_exception_translator(translateError);

  module.def("counters", counters);
  module.def("fail_allocation", runtime::failAllocation);
  module.def("supported_ops", supportedOps);
  module.def("set_thread_count", runtime::setThreadCount);
  module.def("thread_count", runtime::threadCount);
  for (auto define : definitions())
    define(module);
}
