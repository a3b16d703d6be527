// What a forward function needs to know of its backward one, and what tests need to know of both.
#include "Module.h"
#include "WithoutGil.h"
#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/TensorFlow/Source.h"
#include "tensorspool/Transforms/Transforms.h"
#include "tensorspool/runtime/Traffic.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace tensorspool::python {

namespace {

std::vector<Demand> argumentDemands(const nb::bytes& graph, const nb::bytes& ops,
                                    const std::string& interface) {
  Source source({graph.c_str(), graph.size()}, {ops.c_str(), ops.size()}, interface);
  std::vector<Demand> found;
  runWithoutGil([&](const auto&) {
    std::unique_ptr<mlir::MLIRContext> context = makeContext();
    mlir::OwningOpRef<mlir::ModuleOp> module = source.import(*context);
    lift(*module);
    auto main = module->lookupSymbol<mlir::func::FuncOp>("main");
    removeDeadCode(main);
    Demands demands(main);
    for (mlir::Value argument : main.getArguments())
      found.push_back(demands[argument]);
  });
  return found;
}

/// The bytes allocated since the last call, and by how much those held at once rose.
std::pair<int64_t, int64_t> takeTraffic() {
  runtime::Traffic counted = std::exchange(runtime::traffic(), {});
  return {counted.allocated, counted.mostHeld};
}

const Bindings bindings([](nb::module_& module) {
  module.def("argument_demands", argumentDemands);
  module.def("take_traffic", takeTraffic);
});

} // namespace
} // namespace tensorspool::python
