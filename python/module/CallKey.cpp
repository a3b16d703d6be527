// Splits a call's arguments into its tensors and a key, which is equal for two calls only if tf.function
// would pick the same trace for both and pass it the tensors in the same order.
#include "Dims.h"
#include "EagerTensors.h"

#include <llvm/ADT/SmallString.h>

namespace tensorspool::python {
namespace {

/// Deeper structures, and those that hold themselves, are left to TensorFlow.
constexpr int kMaxDepth = 32;

class KeyBuilder {
public:
  /// `expand(value)` gives a hashable description and the parts of a value of any other type, or None.
  KeyBuilder(nb::handle expand, bool withShapes) : expand_(expand), withShapes_(withShapes) {}

  /// False where the value has no key.
  bool add(nb::handle value, int depth = 0) {
    PyObject* object = value.ptr();
    if (isEagerTensor(value))
      return addTensor(value);
    if (depth == kMaxDepth)
      return false;
    if (PyTuple_CheckExact(object))
      return addItems('t', nb::borrow<nb::tuple>(value), depth);
    if (PyList_CheckExact(object))
      return addItems('l', nb::borrow<nb::list>(value), depth);
    if (PyDict_CheckExact(object))
      return addDict(nb::borrow<nb::dict>(value), depth);
    if (PyFloat_CheckExact(object))
      return write('f', PyFloat_AsDouble(object));
    if (value.is_none() || PyBool_Check(object))
      return write('c', object);
    if (PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || PyBytes_CheckExact(object))
      return addLiteral(value);
    nb::object expanded = expand_(value);
    return !expanded.is_none() && write('x', Py_TYPE(object)) && addLiteral(expanded[0]) &&
           add(expanded[1], depth + 1);
  }

  nb::tuple finish() {
    nb::bytes packed(bytes_.data(), bytes_.size());
    if (!literals_.is_valid())
      return nb::make_tuple(packed, tensors_);
    nb::list literals = nb::borrow<nb::list>(literals_);
    literals.append(packed);
    return nb::make_tuple(nb::tuple(literals), tensors_);
  }

private:
  template <class T>
  bool write(char tag, T value) {
    const auto* bytes = reinterpret_cast<const char*>(&value);
    bytes_.push_back(tag);
    bytes_.append(bytes, bytes + sizeof(T)); // NOLINT(bugprone-sizeof-expression)
    return true;
  }

  bool addLiteral(nb::handle value) {
    if (!literals_.is_valid())
      literals_ = nb::list();
    nb::borrow<nb::list>(literals_).append(value);
    return write('o', Py_TYPE(value.ptr()));
  }

  bool addTensor(nb::handle tensor) {
    for (size_t index = 0; index < tensors_.size(); ++index)
      if (PyList_GetItem(tensors_.ptr(), static_cast<Py_ssize_t>(index)) == tensor.ptr())
        return write('=', index);
    tensors_.append(tensor);
    TFE_TensorHandle* handle = handleOf(tensor);
    write('T', TFE_TensorHandleDataType(handle));
    for (int axis = 0, rank = withShapes_ ? TFE_TensorHandleNumDims(handle, status_) : 0; axis < rank; ++axis)
      write(',', TFE_TensorHandleDim(handle, axis, status_));
    return TF_GetCode(status_) == 0;
  }

  template <class Sequence>
  bool addItems(char tag, const Sequence& items, int depth) {
    write(tag, items.size());
    for (size_t index = 0; index < items.size(); ++index)
      if (!add(nb::object(items[index]), depth + 1))
        return false;
    return true;
  }

  bool addDict(const nb::dict& dict, int depth) {
    write('d', dict.size());
    for (auto [key, item] : dict)
      if (!(PyUnicode_CheckExact(key.ptr()) || PyLong_CheckExact(key.ptr())) || !addLiteral(key) ||
          !add(item, depth + 1))
        return false;
    return true;
  }

  nb::handle expand_;
  bool withShapes_;
  Status status_;
  llvm::SmallString<256> bytes_;
  nb::object literals_;
  nb::list tensors_;
};

/// The key and the distinct tensors, or two Nones.
nb::tuple callKey(nb::handle args, nb::handle kwargs, nb::handle expand, bool withShapes) {
  KeyBuilder key(expand, withShapes);
  return key.add(args) && key.add(kwargs) ? key.finish() : nb::make_tuple(nb::none(), nb::none());
}

/// Partial shapes, for the tensors of a key that has none.
class Shapes {
public:
  explicit Shapes(std::vector<Dims> shapes) : shapes_(std::move(shapes)) {}

  bool admit(const nb::list& tensors) const {
    Status status;
    for (size_t index = 0; index < shapes_.size(); ++index) {
      if (!shapes_[index])
        continue;
      const std::vector<int64_t>& dims = *shapes_[index];
      TFE_TensorHandle* handle = handleOf(tensors[index]);
      if (TFE_TensorHandleNumDims(handle, status) != std::ssize(dims))
        return false;
      for (int axis = 0; axis < std::ssize(dims); ++axis)
        if (dims[axis] >= 0 && dims[axis] != TFE_TensorHandleDim(handle, axis, status))
          return false;
    }
    return true;
  }

private:
  std::vector<Dims> shapes_;
};

const Bindings bindings([](nb::module_& module) {
  module.def("call_key", callKey);
  nb::class_<Shapes>(module, "Shapes").def(nb::init<std::vector<Dims>>()).def("admit", &Shapes::admit);
});

} // namespace
} // namespace tensorspool::python
