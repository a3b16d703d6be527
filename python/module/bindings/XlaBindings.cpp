// Rewriting a traced function for XLA. `_xla.py` runs what comes of it.
#include "Module.h"
#include "Source.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Driver/Pipeline.h"
#include "tensorspool/Proto/Tensors.h"
#include "tensorspool/Xla/Bufferize.h"
#include "tensorspool/Xla/ExportGraph.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace tensorspool::python {

using namespace xla;
using runtime::Shape;

namespace {

using Dims = std::optional<std::vector<int64_t>>;
/// The fields of `_xla_values.Argument`.
using ArgumentFields = std::tuple<int, int, Dims, Dims, bool, int64_t, std::vector<int64_t>>;

Shape toShape(const Dims& dims) { return dims ? Shape(*dims) : Shape::unranked(); }
Dims toDims(const Shape& shape) {
  return shape.hasRank() ? Dims(std::in_place, shape.begin(), shape.end()) : std::nullopt;
}

ShapeOracle oracleOf(nb::callable ask) {
  return [ask = std::move(ask)](const std::string& graph, const std::vector<Shape>& arguments) {
    std::vector<Dims> given;
    llvm::transform(arguments, std::back_inserter(given), toDims);
    std::vector<Shape> shapes;
    llvm::transform(nb::cast<std::vector<Dims>>(ask(nb::bytes(graph.data(), graph.size()), given)),
                    std::back_inserter(shapes), toShape);
    return shapes;
  };
}

Signature signatureOf(const std::vector<ArgumentFields>& arguments, std::vector<bool> sealed) {
  Signature signature{.sealed = std::move(sealed)};
  for (const auto& [kind, dtype, shape, declared, dense, number, form] : arguments)
    signature.arguments.push_back(
        {static_cast<Argument::Kind>(kind),
         {dtype ? proto::decodeDType(dtype) : runtime::DType::Invalid, toShape(shape)},
         toShape(declared),
         dense,
         number,
         form});
  return signature;
}

struct Plan {
  nb::bytes graph;
  nb::list results;
  bool draws;
  std::vector<Check> checks;
};

class Rewriter {
public:
  Rewriter(const Source& source, const std::vector<ArgumentFields>& arguments, std::vector<bool> sealed,
           nb::callable oracle)
      : bufferizer_(source.import(*context_), signatureOf(arguments, std::move(sealed)),
                    oracleOf(std::move(oracle))) {}

  Plan plan(const Search& search, const std::string& name, bool wholeLoops) const {
    Bufferized program = bufferizer_.bufferize(search.guesses());
    std::string graph = exportGraph(*program.module, name, wholeLoops);
    Plan plan{nb::bytes(graph.data(), graph.size()), {}, program.draws, std::move(program.checks)};
    for (const Result& result : program.results)
      plan.results.append(nb::make_tuple(static_cast<int>(result.kind), static_cast<int>(result.dtype),
                                         result.outputs, result.numbers, result.argument, result.form));
    return plan;
  }

private:
  std::unique_ptr<mlir::MLIRContext> context_ = makeContext();
  Bufferizer bufferizer_;
};

/// The origin, dtype and element shape of each list that the program makes.
nb::list listsOf(const Source& source) {
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::OwningOpRef<mlir::ModuleOp> module = source.import(*context);
  nb::list lists;
  prepare(*module).walk([&](mlir::Operation* op) {
    if (!llvm::is_contained({"EmptyTensorList", "TensorListReserve", "TensorListFromTensor",
                             "TensorListScatter", "TensorListScatterV2", "TensorListSplit", "TensorArrayV3",
                             "StackV2"},
                            tfName(op)))
      return;
    runtime::Site site = tf::siteOf(op);
    const runtime::Attributes& attributes = site.attributes;
    auto dtype = attributes.getOr(
        "element_dtype", attributes.getOr("dtype", attributes.getOr("elem_type", runtime::DType::Invalid)));
    // A list learns the shape of its elements from the writes that follow.
    mlir::TensorType elements = elementsOf(op->getResult(0));
    for (mlir::Operation* user : op->getUsers())
      if (!elements && user->getNumResults() == 1)
        elements = elementsOf(user->getResult(0));
    lists.append(nb::make_tuple(nb::make_tuple(site.origin.op, site.origin.node, site.origin.function),
                                std::string(nameOf(dtype)),
                                elements ? toDims(tf::shapeOf(elements)) : Dims()));
  });
  return lists;
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<Source>(module, "XlaSource")
      .def("__init__",
           [](Source* self, const nb::bytes& graph, const nb::bytes& ops, const std::string& interface) {
             new (self) Source({graph.c_str(), graph.size()}, {ops.c_str(), ops.size()}, interface);
           })
      .def("lists", listsOf);
  nb::class_<Plan>(module, "XlaPlan")
      .def_ro("graph", &Plan::graph)
      .def_ro("results", &Plan::results)
      .def_ro("draws", &Plan::draws)
      .def("is_error", [](const Plan& plan, int64_t status) {
        return plan.checks.at((status >> 32) - 1).kind == Check::Error;
      });
  nb::class_<Search>(module, "XlaSearch")
      .def(
          "__init__",
          [](Search* self, std::optional<int64_t> capacity) { new (self) Search({.capacity = capacity}); },
          nb::arg("capacity").none())
      .def("restarted", [](const Search& search) { return Search(search.guesses()); })
      .def("key",
           [](const Search& search) {
             const Guesses& guesses = search.guesses();
             return nb::repr(nb::make_tuple(
                 std::vector<std::pair<Site, int64_t>>(guesses.bounds.begin(), guesses.bounds.end()),
                 guesses.pins));
           })
      .def("learn",
           [](Search& search, const Plan& plan, int64_t status) { search.learn(plan.checks, status); });
  nb::class_<Rewriter>(module, "XlaRewriter")
      .def(nb::init<const Source&, const std::vector<ArgumentFields>&, std::vector<bool>, nb::callable>())
      .def("plan", &Rewriter::plan);
});

} // namespace
} // namespace tensorspool::python
