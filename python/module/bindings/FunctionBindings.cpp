// Compiling a traced function and calling it eagerly.
#include "DLPack.h"
#include "Dims.h"
#include "EagerTensors.h"
#include "WithoutGil.h"
#include "tensorspool/TensorFlow/CompiledFunction.h"
#include "tensorspool/TensorFlow/GraphOp.h"
#include "tensorspool/TensorFlow/KernelCache.h"
#include "tensorspool/TensorFlow/Shared.h"
#include "tensorspool/runtime/Printing.h"
#include "tensorspool/runtime/cuda/Device.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace tensorspool::python {

using namespace runtime;

namespace {

nb::tuple describe(const Origin& origin) { return nb::make_tuple(origin.op, origin.node, origin.function); }

nb::dict describe(const TensorType& type) {
  nb::dict fields;
  fields["dtype"] = static_cast<int>(type.dtype);
  fields["shape"] = dimsOf(type.shape);
  return fields;
}

nb::tuple describe(const ArrayReport& array) {
  nb::list copies;
  for (const auto& [update, laterUse] : array.copies)
    copies.append(nb::make_tuple(describe(update), describe(laterUse)));
  return nb::make_tuple(describe(array.origin), std::string(nameOf(array.element.dtype)),
                        dimsOf(array.element.shape), array.storage, array.length, copies);
}

nb::tuple describe(const TapeReport& tape) {
  nb::list values, unrepeated;
  for (const auto& [origin, bytes] : tape.values)
    values.append(nb::make_tuple(describe(origin), bytes));
  for (const Origin& origin : tape.unrepeated)
    unrepeated.append(describe(origin));
  return nb::make_tuple(describe(tape.loop), values, unrepeated);
}

nb::tuple describe(const LoopReport& loop) {
  return nb::make_tuple(describe(loop.loop), loop.isSplit, loop.text,
                        loop.culprit ? nb::object(describe(*loop.culprit)) : nb::none());
}

template <class T>
nb::list describe(const std::vector<T>& items) {
  nb::list described;
  for (const T& item : items)
    described.append(describe(item));
  return described;
}

class Function {
public:
  Function(const std::string& key, const nb::bytes& graph, const nb::bytes& ops,
           const std::string& interface) {
    Source source({graph.c_str(), graph.size()}, {ops.c_str(), ops.size()}, interface);
    runWithoutGil([&](const auto&) { compiled_ = sharedByKey<CompiledFunction>(key, source); });
  }

  /// Where the code keeps its tensors on the GPU, an argument may be a ForeignArray. Each result of numbers
  /// is then an exporter, with its shape.
  nb::list run(const nb::list& arguments, const std::string& tokens) {
    const Source& source = compiled_->source();
    std::optional<int> gpu = source.options.keepsOnGpu ? source.options.gpu : std::nullopt;
    std::vector<TFE_TensorHandle*> handles;
    handles.reserve(arguments.size());
    std::vector<Tensor> onGpu(gpu ? arguments.size() : 0);
    for (nb::handle argument : arguments) {
      bool isForeign = gpu && nb::isinstance<ForeignArray>(argument);
      if (size_t index = handles.size(); isForeign)
        onGpu[index] = borrow(nb::cast<const ForeignArray&>(argument), *gpu,
                              source.signature.feeds.at(index).type.dtype, "number " + std::to_string(index));
      handles.push_back(isForeign ? nullptr : handleOf(argument));
    }

    std::vector<Tensor> tensors;
    std::vector<Owned<TFE_TensorHandle>> outputs;
    bool copied = false;
    if (int64_t now = kernelGeneration(); std::exchange(generation_, now) != now)
      eager_ = compiled_->restarted();
    std::shared_ptr<CompiledFunction> function = eager_;
    runWithoutGil([&](const std::atomic<bool>& interrupt) {
      Status status;
      std::vector<Owned<TF_Tensor>> inputs;
      inputs.reserve(handles.size());
      for (TFE_TensorHandle* handle : handles)
        inputs.push_back(handle ? resolve(handle, status, &copied) : nullptr);
      tensors = function->call(std::move(inputs), interrupt, &copied, handles, onGpu);
      for (Tensor& result : tensors) {
        auto convert = tokens.at(outputs.size()) == '1' ? toTensorFlowOrToken : toTensorFlow;
        bool staysOnGpu = gpu && !holdsObjects(result.dtype());
        outputs.push_back(staysOnGpu ? nullptr : newHandle(convert(result), status));
        result = staysOnGpu ? runtime::cuda::handOver(*gpu, std::move(result)) : Tensor();
      }
    });
    copiedFromDevice |= copied;

    nb::list results;
    for (auto [output, tensor] : llvm::zip(outputs, tensors))
      results.append(output ? newEagerTensor(std::move(output)) : lend(tensor, *gpu));
    return results;
  }

  /// The fields of `_backend.Facts`.
  nb::tuple report() const {
    const CompileReport& report = compiled_->report();
    return nb::make_tuple(describe(report.hostOps), describe(report.arrays), report.stages, report.seconds,
                          report.fromCache, describe(report.resultElements));
  }

  nb::list tapes() const { return describe(compiled_->report().tapes); }
  nb::list loops() const { return describe(compiled_->report().loops); }
  nb::list onGpu() const { return describe(compiled_->report().onGpu); }
  bool gainsFromShapes() const { return compiled_->report().gainsFromShapes(); }

  bool copiedFromDevice = false;

private:
  std::shared_ptr<CompiledFunction> compiled_; ///< What the ops of graphs find by its key.
  /// Equal functions share their code, but not their random generators.
  std::shared_ptr<CompiledFunction> eager_;
  int64_t generation_ = -1;
};

void attach(const std::string& library, nb::handle tensorType) {
  loadCApi(library);
  startEagerContext = [] {
    nb::gil_scoped_acquire gil;
    try {
      nb::module_::import_("tensorspool._tensorflow._library").attr("follow_tensorflow")();
    } catch (const nb::python_error& error) {
      fail(Code::Internal, error.what());
    }
  };
  registerGraphOps();
  registerKernelWatch();
  eagerTensorType = reinterpret_cast<PyTypeObject*>(tensorType.ptr());
}

const Bindings bindings([](nb::module_& module) {
  module.def("attach", attach);
  module.def("let_tensorflow_print", [] { hostPrints = true; });
  module.def("use_context", [](const nb::capsule& context) {
    startedEagerContext = static_cast<TFE_Context*>(context.data());
  });
  module.def("without_token", [](nb::handle tensor) {
    return newEagerTensor(toTensorFlow(fromTensorFlow(resolve(handleOf(tensor), Status()))));
  });
  module.def("alias",
             [](nb::handle tensor) { return newEagerTensor(resolve(handleOf(tensor), Status()).get()); });
  nb::class_<Function>(module, "Function")
      .def(nb::init<const std::string&, const nb::bytes&, const nb::bytes&, const std::string&>())
      .def("run", &Function::run)
      .def("report", &Function::report)
      .def("tapes", &Function::tapes)
      .def("loops", &Function::loops)
      .def("on_gpu", &Function::onGpu)
      .def("gains_from_shapes", &Function::gainsFromShapes)
      .def_ro("copied_from_device", &Function::copiedFromDevice);
});

} // namespace
} // namespace tensorspool::python
