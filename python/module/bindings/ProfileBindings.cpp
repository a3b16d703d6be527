#include "Module.h"
#include "tensorspool/TensorFlow/Profile.h"

namespace tensorspool::python {
namespace {

nb::list describe(const Profile& profile) {
  nb::list described;
  for (const auto& [source, totals] : profile.functions()) {
    nb::list laps;
    for (const auto& [key, amounts] : totals.laps) {
      const auto& [kind, op, node, function] = key;
      laps.append(nb::make_tuple(nb::make_tuple(textOf(op), textOf(node), textOf(function)), kind,
                                 amounts.first, amounts.second));
    }
    nb::bytes graph = source ? nb::bytes(source->graph.data(), source->graph.size()) : nb::bytes("");
    described.append(nb::make_tuple(graph, totals.calls, laps));
  }
  return described;
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def(nb::init())
      .def("set_open", &Profile::setOpen)
      .def("functions", describe);
});

} // namespace
} // namespace tensorspool::python
