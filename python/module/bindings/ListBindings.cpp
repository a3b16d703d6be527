// The runtime's lists in Python, where they back the tf.TensorArray that a call takes or returns.
#include "Dims.h"
#include "EagerTensors.h"
#include "tensorspool/Proto/Tensors.h"
#include "tensorspool/runtime/List.h"

namespace tensorspool::python {

using namespace runtime;

namespace {

Tensor valueOf(nb::handle tensor) { return fromTensorFlow(resolve(handleOf(tensor), Status())); }

/// Never changes.
class FrozenList {
public:
  /// Of a list or a token.
  explicit FrozenList(nb::handle tensor) : handle_(valueOf(tensor)) {}
  /// An item of None is an unset slot.
  FrozenList(const nb::list& items, int dtype, const Dims& declared, const std::vector<int64_t>& cleared) {
    Ref<List> list = make<List>(proto::decodeDType(dtype), shapeOf(declared), items.size());
    for (int64_t index = 0; index < list->length(); ++index) {
      if (items[index].is_none())
        continue;
      Tensor item = valueOf(items[index]);
      require(item.dtype() == list->dtype(), "A ", list->dtype(), " array holds a tensor of type ",
              item.dtype());
      list->set(index, item);
    }
    for (int64_t index : cleared)
      if (index >= 0 && index < list->length())
        list->clear(index);
    handle_ = runtime::handleOf(std::move(list));
  }

  int64_t length() const { return list().length(); }
  /// Its dtype, its declared shape and its `max_num_elements`.
  nb::tuple describe() const {
    return nb::make_tuple(static_cast<int>(list().dtype()), dimsOf(list().declaredShape()),
                          list().maxLength());
  }
  std::vector<int64_t> cleared() const {
    std::vector<int64_t> indices;
    for (int64_t index = 0; index < length(); ++index)
      if (list().isCleared(index))
        indices.push_back(index);
    return indices;
  }
  nb::object token() const { return newEagerTensor(toTensorFlowOrToken(handle_)); }

  /// None for an unset slot.
  nb::object item(int64_t index) const {
    if (index < 0 || index >= length())
      throw nb::index_error();
    return list().isSet(index) ? newEagerTensor(toTensorFlow(list().get(index))) : nb::none();
  }

  /// None unless the list is one block of memory.
  nb::object rows() const {
    return list().isDense() ? newEagerTensor(toTensorFlow(list().denseRows())) : nb::none();
  }

  /// The one shape of all set slots; None where they differ or none is set.
  Dims commonShape() const {
    std::optional<Shape> common;
    if (list().isDense() && list().anySet())
      common = list().denseShape();
    for (int64_t index = 0; !list().isDense() && index < length(); ++index) {
      if (!list().isSet(index))
        continue;
      if (common && *common != list().shapeAt(index))
        return {};
      common = list().shapeAt(index);
    }
    return common ? dimsOf(*common) : std::nullopt;
  }

private:
  const List& list() const { return listIn(handle_); }
  Tensor handle_;
};

const Bindings bindings([](nb::module_& module) {
  nb::class_<FrozenList>(module, "List")
      .def(nb::init<nb::handle>())
      .def(nb::init<const nb::list&, int, const Dims&, const std::vector<int64_t>&>(), nb::arg("items"),
           nb::arg("dtype"), nb::arg("shape").none(), nb::arg("cleared") = std::vector<int64_t>())
      .def("__len__", &FrozenList::length)
      .def("__getitem__", &FrozenList::item)
      .def("describe", &FrozenList::describe)
      .def("cleared", &FrozenList::cleared)
      .def("token", &FrozenList::token)
      .def("rows", &FrozenList::rows)
      .def("common_shape", &FrozenList::commonShape);
});

} // namespace
} // namespace tensorspool::python
