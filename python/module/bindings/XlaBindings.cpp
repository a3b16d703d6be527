// Rewriting a traced function for XLA. `_xla.py` runs what comes of it.
#include "Module.h"
#include "Source.h"
#include "tensorflow/InferShapes.h"
#include "tensorflow/KernelCache.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Driver/Notes.h"
#include "tensorspool/Proto/Tensors.h"
#include "tensorspool/Transforms/Transforms.h"
#include "tensorspool/Xla/Bufferize.h"
#include "tensorspool/Xla/ExportGraph.h"

#include <nanobind/stl/map.h>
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
  /// Without its module.
  Bufferized program;
};

nb::list checksOf(const Plan& plan) {
  nb::list checks;
  for (const Check& check : plan.program.checks)
    checks.append(nb::make_tuple(static_cast<int>(check.kind), static_cast<int>(check.code),
                                 nb::bytes(check.message.data(), check.message.size()),
                                 nb::make_tuple(check.origin.op, check.origin.node, check.origin.function),
                                 check.site));
  return checks;
}

nb::list questionsOf(const Plan& plan) {
  nb::list questions;
  for (const Question& question : plan.program.questions)
    questions.append(nb::make_tuple(static_cast<int>(question.kind), question.site, question.guess));
  return questions;
}

class Rewriter {
public:
  Rewriter(const Source& source, const std::vector<ArgumentFields>& arguments, std::vector<bool> sealed)
      : bufferizer_(source.import(*context_), signatureOf(arguments, std::move(sealed)),
                    python::inferShapes) {}

  Plan plan(const Search& search, const std::string& name, bool wholeLoops) const {
    Bufferized program = bufferizer_.bufferize(search.guesses());
    std::string graph = exportGraph(*program.module, name, wholeLoops);
    program.module = nullptr;
    Plan plan{nb::bytes(graph.data(), graph.size()), {}, std::move(program)};
    for (const Result& result : plan.program.results)
      plan.results.append(nb::make_tuple(static_cast<int>(result.kind), static_cast<int>(result.dtype),
                                         result.outputs, result.numbers, result.argument, result.form));
    return plan;
  }

  std::string identity() const { return bufferizer_.identity(); }

private:
  std::unique_ptr<mlir::MLIRContext> context_ = makeContext();
  Bufferizer bufferizer_;
};

/// The origin, dtype and element shape of each list that the program makes.
nb::list listsOf(const Source& source) {
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::OwningOpRef<mlir::ModuleOp> module = source.import(*context);
  nb::list lists;
  mlir::func::FuncOp main = lift(*module);
  prepare(main, Backend::Native);
  for (mlir::Operation* op : opsIn(main, Trait::MakesCollection)) {
    runtime::Site site = tf::siteOf(op);
    // A list learns the shape of its elements from the writes that follow.
    mlir::TensorType elements = elementsOf(op->getResult(0));
    for (mlir::Operation* user : op->getUsers())
      if (!elements && user->getNumResults() == 1)
        elements = elementsOf(user->getResult(0));
    lists.append(nb::make_tuple(nb::make_tuple(site.origin.op, site.origin.node, site.origin.function),
                                std::string(nameOf(itemDType(op))),
                                elements ? toDims(tf::shapeOf(elements)) : Dims()));
  }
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
      .def_prop_ro("draws", [](const Plan& plan) { return plan.program.draws; })
      .def_prop_ro("streams", [](const Plan& plan) { return plan.program.streams; })
      .def_prop_ro("checks", checksOf)
      .def_prop_ro("questions", questionsOf);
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
      .def_prop_ro("bounds", [](const Search& search) { return search.guesses().bounds; })
      .def("with_bounds",
           [](const Search& search, const std::map<Site, int64_t>& bounds) {
             Guesses guesses = search.guesses();
             for (auto [site, bound] : bounds)
               guesses.bounds[site] = bound;
             return Search(guesses);
           })
      .def("retreat", &Search::retreat)
      .def("learn", [](Search& search, const Plan& plan, const std::vector<int64_t>& header) {
        search.learn(plan.program, header);
      });
  nb::class_<Rewriter>(module, "XlaRewriter")
      .def(nb::init<const Source&, const std::vector<ArgumentFields>&, std::vector<bool>>())
      .def("plan", &Rewriter::plan)
      .def("identity", &Rewriter::identity);
  module.def("find_note", findNote).def("keep_note", keepNote).def("kernel_generation", kernelGeneration);
});

} // namespace
} // namespace tensorspool::python
