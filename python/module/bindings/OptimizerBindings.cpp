// What `enable()` tells the graph optimizer, and hears from it.
#include "Dims.h"
#include "Module.h"
#include "WithoutGil.h"
#include "tensorspool/TensorFlow/Plugin.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <dlfcn.h>
#include <link.h>

/// TensorFlow looks for this in the library that it is told to load.
extern "C" [[gnu::visibility("default")]] void TF_InitGraph(void* parameters, void* /*status*/) {
  tensorspool::interop::describePlugin(parameters);
}

namespace tensorspool::python {

using optimizer::Outcome;
using optimizer::Policy;

namespace {

/// TensorFlow aborts if a type of device gets a second graph optimizer.
std::optional<std::string> otherPlugin() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* all) {
        static_cast<std::vector<std::string>*>(all)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  for (const std::string& path : paths) {
    std::unique_ptr<void, int (*)(void*)> library(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
    void* entry = library ? dlsym(library.get(), "TF_InitGraph") : nullptr;
    if (entry && entry != reinterpret_cast<void*>(TF_InitGraph))
      return path;
  }
  return {};
}

void addArgument(Policy& policy, const Dims& shape, const std::vector<std::pair<int, Dims>>& elements) {
  Policy::Argument& argument = policy.arguments.emplace_back(shapeOf(shape));
  for (const auto& [dtype, dims] : elements)
    argument.elements.push_back({static_cast<runtime::DType>(dtype), shapeOf(dims)});
}

nb::list partsOf(const Outcome& outcome) {
  nb::list parts;
  for (const std::string& graph : outcome.parts)
    parts.append(nb::bytes(graph.data(), graph.size()));
  return parts;
}

nb::list textsOf(const std::vector<std::string>& all) {
  nb::list texts;
  for (const std::string& text : all)
    texts.append(textOf(text));
  return texts;
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<Policy>(module, "Policy")
      .def(nb::init())
      .def_ro_static("ENDLESS", &Policy::kEndless)
      .def_ro_static("USUAL_CALLS", &Policy::kUsualCalls)
      .def_rw("calls", &Policy::calls)
      .def_rw("forces", &Policy::forces)
      .def_rw("fallback", &Policy::fallback)
      .def_rw("is_eager", &Policy::isEager)
      .def_rw("moves_loops", &Policy::movesLoops)
      .def_rw("host", &Policy::host)
      .def_rw("options", &Policy::options)
      .def("add_argument", addArgument, nb::arg().none(), nb::arg());
  nb::class_<Outcome>(module, "Outcome")
      .def_prop_ro("parts", partsOf)
      .def_prop_ro("reasons", [](const Outcome& outcome) { return textsOf(outcome.reasons); })
      .def_ro("calls_to_pay", &Outcome::callsToPay);
  nb::class_<Request>(module, "Request")
      .def(nb::init<std::optional<Policy>, decltype(Request::signature)>(), nb::arg().none(),
           nb::arg().none())
      .def_prop_ro("outcome", outcomeOf);
  module.def("exchange_request", exchangeRequest, nb::arg().none(), nb::rv_policy::reference);
  // That also lets Ctrl-C stop compiled loops.
  auto set = [](const std::optional<Policy>& sessions, const std::optional<Policy>& functions) {
    runWithoutGil([&](const auto&) { setPolicies(sessions, functions); });
  };
  module.def("set_policies", set, nb::arg().none(), nb::arg().none());
  module.def("latest_reasons", [] { return textsOf(latestReasons()); });
  module.def("other_plugin", otherPlugin);
  module.attr("PLUGIN_DEVICE_COUNT") = kPluginDevices.size();
});

} // namespace
} // namespace tensorspool::python
