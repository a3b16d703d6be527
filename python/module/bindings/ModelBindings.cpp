// What `tensorspool.load` and the command line use. Arrays are copied both ways, because a model may keep an
// input in a variable, and an output may be one of its constants.
#include "Buffer.h"
#include "DLPack.h"
#include "Dims.h"
#include "Module.h"
#include "WithoutGil.h"
#include "tensorspool/Model/Model.h"
#include "tensorspool/Native/Machine.h"
#include "tensorspool/TensorFlow/Profile.h"
#include "tensorspool/runtime/KernelTables.h"
#include "tensorspool/runtime/Serialize.h"
#include "tensorspool/runtime/cuda/Device.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace tensorspool::python {
namespace {

using namespace runtime;
using Names = std::vector<std::string>;
using Endpoints = std::vector<Endpoint>;

std::string bytesOf(PyObject* object, std::string_view input) {
  if (object && PyBytes_Check(object))
    return {PyBytes_AsString(object), static_cast<size_t>(PyBytes_Size(object))};
  require(object && PyUnicode_Check(object), "The input '", input, "' must hold strings");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &size);
  if (!text)
    throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

/// The array has the input's dtype. One of strings holds `bytes` or `str` objects.
Tensor fromArray(nb::handle array, const Endpoint& input) {
  DType dtype = input.type.dtype;
  ArrayBuffer buffer(array, PyBUF_STRIDED_RO);
  require(buffer.itemsize == sizeOf(dtype), "Expected an array of ", dtype);
  Tensor tensor(dtype, Shape(std::span(buffer.shape, buffer.ndim)));
  std::vector<PyObject*> strings(dtype == DType::String ? tensor.size() : 0);
  if (buffer.len > 0 && PyBuffer_ToContiguous(strings.empty() ? tensor.data<void>() : strings.data(), &buffer,
                                              buffer.len, 'C') != 0)
    throw nb::python_error();
  for (auto [index, object] : llvm::enumerate(strings))
    tensor.setObject(index, make<String>(bytesOf(object, input.key)));
  return tensor;
}

nb::object toArray(const Tensor& tensor, nb::handle dtype, nb::handle empty) {
  nb::list shape;
  for (int64_t dim : tensor.shape())
    shape.append(dim);
  nb::object array = empty(shape, dtype);
  ArrayBuffer buffer(array, PyBUF_CONTIG);
  require(buffer.len == tensor.bytes(), "Expected the dtype ", tensor.dtype());
  if (tensor.dtype() != DType::String) {
    std::copy_n(tensor.data(), buffer.len, static_cast<std::byte*>(buffer.buf));
    return array;
  }
  for (int64_t index = 0; index < tensor.size(); ++index) {
    const auto* string = tensor.object<String>(index);
    nb::bytes text = string ? nb::bytes(string->text.data(), string->text.size()) : nb::bytes("");
    Py_DecRef(std::exchange(static_cast<PyObject**>(buffer.buf)[index], text.release().ptr()));
  }
  return array;
}

/// An input may be a ForeignArray. Each result of numbers is then an exporter, with its shape.
nb::list run(Model& model, const nb::list& arrays, const nb::list& dtypes, nb::handle empty) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  std::optional<int> gpu = model.gpu();
  for (auto [index, input] : llvm::enumerate(model.interface().inputs))
    if (nb::handle array = arrays[index]; gpu && nb::isinstance<ForeignArray>(array))
      tensors.push_back(borrow(nb::cast<const ForeignArray&>(array), *gpu, input.type.dtype, input.key));
    else
      tensors.push_back(fromArray(array, input));
  bool borrows = gpu && llvm::any_of(tensors, runtime::cuda::isOnDevice);
  auto staysOnGpu = [&](const Tensor& result) { return borrows && !holdsObjects(result.dtype()); };
  runWithoutGil([&](const std::atomic<bool>& interrupt) {
    ProfiledCall profiled([&] { return model.withMarks(tensors, {.interrupt = &interrupt}); });
    tensors = model.run(std::move(tensors), {.interrupt = &interrupt});
    if (gpu)
      for (Tensor& result : tensors)
        result = staysOnGpu(result) ? runtime::cuda::handOver(*gpu, std::move(result))
                                    : runtime::cuda::toHost(std::move(result));
  });
  nb::list results;
  for (auto [index, tensor] : llvm::enumerate(tensors))
    results.append(staysOnGpu(tensor) ? lend(tensor, *gpu) : toArray(tensor, dtypes[index], empty));
  return results;
}

nb::object copyFromGpu(const ForeignArray& array, nb::handle dtype, nb::handle empty) {
  Tensor bytes = runtime::cuda::borrowOn(array.device_id(), DType::UInt8,
                                         {static_cast<int64_t>(array.nbytes())}, array.data());
  runWithoutGil([&](const auto&) { bytes = runtime::cuda::toHost(std::move(bytes)); });
  std::vector<int64_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return toArray(bytes, nb::str("uint8"), empty).attr("view")(dtype).attr("reshape")(shape);
}

nb::list arraysOf(const Model& model) {
  nb::list arrays;
  for (const ArrayReport& array : model.compile({}).report.arrays)
    arrays.append(nb::make_tuple(textOf(array.origin.node), nameOf(array.element.dtype),
                                 dimsOf(array.element.shape), array.storage));
  return arrays;
}

std::pair<Endpoints, Endpoints> sides(const Interface& interface) {
  return {interface.inputs, interface.outputs};
}

nb::tuple compileLibrary(Model& model, const std::string& cpu, const std::string& target) {
  CompiledObject compiled;
  runWithoutGil([&](const std::atomic<bool>& interrupt) {
    compiled = model.compileWithContents({.cpu = cpu, .target = target}, {.interrupt = &interrupt});
  });
  std::string image = serialize(compiled.image);
  return nb::make_tuple(nb::bytes(compiled.object.data(), compiled.object.size()),
                        nb::bytes(image.data(), image.size()), kernelTablesFor(compiled.image.sites));
}

const Bindings bindings([](nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  module.def("cpu_features", [](const std::string& cpu, const std::string& target) {
    return native::Machine(cpu, target).features();
  });

  module.def("copy_from_gpu", copyFromGpu);

  nb::class_<Endpoint>(module, "Endpoint")
      .def_prop_ro("key", [](const Endpoint& self) { return textOf(self.key); })
      .def_prop_ro("tensor", [](const Endpoint& self) { return textOf(self.tensor); })
      .def_prop_ro("dtype", [](const Endpoint& self) { return nameOf(self.type.dtype); })
      .def_prop_ro("shape", [](const Endpoint& self) { return dimsOf(self.type.shape); })
      .def("default",
           [](const Endpoint& self, nb::handle dtype, nb::handle empty) {
             return self.defaultValue.hasValue() ? toArray(self.defaultValue, dtype, empty) : nb::none();
           })
      .def("narrow", [](Endpoint& self, const std::vector<int64_t>& dims) {
        std::optional<Shape> shape = merge(self.type.shape, Shape(dims));
        require(shape.has_value(), "The input '", self.key, "' must have shape ", self.type.shape, ", not ",
                Shape(dims));
        self.type.shape = *shape;
      });

  nb::class_<SavedGraph>(module, "SavedGraph")
      .def(nb::init<std::filesystem::path, Names>())
      .def("signature_names",
           [](const SavedGraph& self) {
             nb::list names;
             for (const std::string& name : self.signatureNames())
               names.append(textOf(name));
             return names;
           })
      .def("choose", [](const SavedGraph& self, std::string signature, std::optional<Names> inputs,
                        std::optional<Names> outputs) {
        Interface chosen =
            chooseInterface(self, {std::move(signature), std::move(inputs), std::move(outputs)});
        return std::tuple(chosen.inputs, chosen.outputs, chosen.targets);
      });

  nb::class_<Model>(module, "Model")
      .def(
          "__init__",
          [](Model* self, SavedGraph& saved, Endpoints inputs, Endpoints outputs, Names targets,
             std::optional<int> gpu) {
            new (self) Model(saved, {std::move(inputs), std::move(outputs), std::move(targets)}, gpu);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none() = nb::none(), Unlocked())
      .def_prop_ro("gpu", &Model::gpu)
      .def("interface", [](const Model& self) { return sides(self.interface()); })
      .def("loops",
           [](const Model& self) {
             nb::list names;
             for (const Origin& loop : self.loops())
               names.append(nb::make_tuple(textOf(loop.node), textOf(loop.function)));
             return names;
           })
      .def("arrays", arraysOf)
      .def("run", run)
      .def("reset", &Model::reset, Unlocked())
      .def("compile", compileLibrary);
});

} // namespace
} // namespace tensorspool::python
