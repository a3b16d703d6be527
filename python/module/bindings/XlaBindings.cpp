// The XLA back end: calling a traced function eagerly, and the plans that graphs and exports hold.
#include "Dims.h"
#include "EagerTensors.h"
#include "WithoutGil.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Proto/Tensors.h"
#include "tensorspool/TensorFlow/KernelCache.h"
#include "tensorspool/TensorFlow/Shared.h"
#include "tensorspool/TensorFlow/Xla/XlaFunction.h"
#include "tensorspool/Transforms/Transforms.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

namespace tensorspool::python {

using namespace xla;

namespace {

/// The fields of `_xla_plans.Argument`.
using ArgumentFields = std::tuple<int, int, Dims>;

nb::tuple describe(const runtime::Origin& origin) {
  return nb::make_tuple(origin.op, origin.node, origin.function);
}

nb::tuple describe(const Check& check) {
  return nb::make_tuple(static_cast<int>(check.kind), static_cast<int>(check.code), textOf(check.message),
                        describe(check.origin));
}

nb::tuple describe(const Question& question) {
  return nb::make_tuple(static_cast<int>(question.kind), question.guess.value_or(0));
}

nb::tuple describe(const Result& result) {
  return nb::make_tuple(static_cast<int>(result.kind), static_cast<int>(result.dtype), result.outputs,
                        result.numbers, result.argument);
}

template <auto field>
nb::list describeEach(const Plan& plan) {
  nb::list described;
  for (const auto& item : plan.program.*field)
    described.append(describe(item));
  return described;
}

std::vector<Handle> handlesOf(const nb::list& tensors) {
  std::vector<Handle> handles;
  for (nb::handle tensor : tensors)
    handles.push_back(shareHandle(handleOf(tensor)));
  return handles;
}

nb::list tensorsOf(llvm::ArrayRef<Handle> handles) {
  nb::list tensors;
  for (const Handle& handle : handles)
    tensors.append(newEagerTensor(shareHandle(handle.get())));
  return tensors;
}

/// The origin, dtype and element shape of each list that the program makes.
nb::list listsOf(const Source& source) {
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::OwningOpRef<mlir::ModuleOp> module = source.import(*context);
  nb::list lists;
  mlir::func::FuncOp main = lift(*module);
  prepare(main, Backend::Native);
  for (mlir::Operation* op : opsIn(main, Trait::MakesCollection)) {
    // A list learns the shape of its elements from the writes that follow.
    mlir::TensorType elements = elementsOf(op->getResult(0));
    for (mlir::Operation* user : op->getUsers())
      if (!elements && user->getNumResults() == 1)
        elements = elementsOf(user->getResult(0));
    lists.append(nb::make_tuple(describe(tf::siteOf(op).origin), std::string(nameOf(itemDType(op))),
                                elements ? dimsOf(tf::shapeOf(elements)) : Dims()));
  }
  return lists;
}

class BoundXlaFunction {
public:
  BoundXlaFunction(const std::string& key, const nb::bytes& graph, const nb::bytes& ops,
                   const std::string& interface)
      : shared(sharedByKey<XlaFunction>(
            key, Source({graph.c_str(), graph.size()}, {ops.c_str(), ops.size()}, interface))) {}

  nb::list run(const nb::list& arguments, const std::string& tokens, const std::string& device,
               bool isOnCpu) {
    if (int64_t now = kernelGeneration(); std::exchange(generation_, now) != now)
      streams_ = std::make_shared<Streams>();
    std::shared_ptr<Streams> streams = streams_;
    std::vector<Handle> handles = handlesOf(arguments);
    runWithoutGil([&](const std::atomic<bool>& interrupt) {
      handles = shared->call(std::move(handles), device, {tokens, isOnCpu, *streams, interrupt});
    });
    return tensorsOf(handles);
  }

  std::shared_ptr<Specialization> specialization(const std::vector<ArgumentFields>& fields,
                                                 bool isOnCpu) const {
    std::vector<Argument> arguments;
    for (const auto& [kind, dtype, shape] : fields)
      arguments.push_back({static_cast<Argument::Kind>(kind),
                           {dtype ? proto::decodeDType(dtype) : runtime::DType::Invalid, shapeOf(shape)}});
    return shared->specialization(std::move(arguments), std::string(resultCount(), '0'), isOnCpu);
  }

  /// A specialization that no call shares, and each argument's kind with the tensors that hold it.
  nb::tuple specializeForExport(const nb::list& arguments, bool rehearses) const {
    Operands operands(handlesOf(arguments), shared->source.signature.feeds, "");
    auto special = std::make_shared<Specialization>(
        shared->source, Signature{operands.arguments, std::vector<bool>(resultCount())}, /*wholeLoops=*/false,
        /*recalls=*/false);
    if (rehearses && !special->latest()->program.questions.empty())
      runWithoutGil(
          [&](const std::atomic<bool>& interrupt) { shared->rehearse(*special, operands, interrupt); });
    nb::list held;
    for (auto [argument, tensors] : llvm::zip(operands.arguments, operands.tensors))
      held.append(nb::make_tuple(static_cast<int>(argument.kind), tensorsOf(tensors)));
    return nb::make_tuple(special, held);
  }

  const std::shared_ptr<XlaFunction> shared;

private:
  size_t resultCount() const { return shared->source.signature.fetches.size(); }

  std::shared_ptr<Streams> streams_;
  int64_t generation_ = -1;
};

const Bindings bindings([](nb::module_& module) {
  nb::class_<Plan>(module, "XlaPlan")
      .def_ro("name", &Plan::name)
      .def_ro("whole_loops", &Plan::wholeLoops)
      .def_prop_ro("graph", [](const Plan& plan) { return nb::bytes(plan.graph.data(), plan.graph.size()); })
      .def_prop_ro("draws", [](const Plan& plan) { return plan.program.draws; })
      .def_prop_ro("streams", [](const Plan& plan) { return plan.program.streams.size(); })
      .def_prop_ro("results", describeEach<&Bufferized::results>)
      .def_prop_ro("checks", describeEach<&Bufferized::checks>)
      .def_prop_ro("questions", describeEach<&Bufferized::questions>);
  nb::class_<Specialization>(module, "XlaSpecialization")
      .def("latest", &Specialization::latest)
      .def("roomier", &Specialization::roomier);
  nb::class_<BoundXlaFunction>(module, "XlaFunction")
      .def(nb::init<const std::string&, const nb::bytes&, const nb::bytes&, const std::string&>())
      .def("run", &BoundXlaFunction::run)
      .def("specialization", &BoundXlaFunction::specialization)
      .def("specialize_for_export", &BoundXlaFunction::specializeForExport)
      .def("lists", [](const BoundXlaFunction& function) { return listsOf(function.shared->source); })
      .def("latest_plans", [](const BoundXlaFunction& function) { return function.shared->latestPlans(); })
      .def_prop_ro("uses_generator",
                   [](const BoundXlaFunction& function) { return function.shared->usesGenerator; })
      .def_prop_ro("runs", [](const BoundXlaFunction& function) { return function.shared->runs.load(); })
      .def_prop_ro("compilations",
                   [](const BoundXlaFunction& function) { return function.shared->compilations.load(); });
  module.def("refuse_for_xla", refuseForXla);
});

} // namespace
} // namespace tensorspool::python
