"""`tf.TensorArray` as an argument and as a result.

`tf.function` takes and returns composite tensors but no arrays, so an array crosses as a `Packed`, whose one
component is its list. Inside the function it is the array that `tf.function` has always had there.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.function.trace_type import InternalPlaceholderContext
from tensorflow.python.eager import record
from tensorflow.python.framework import composite_tensor
from tensorflow.python.ops import gradients_util, handle_data_util, list_ops, tensor_array_ops

from .. import _core
from .._settings import Settings
from . import _library
from ._export import dimensions
from ._places import Places


class ArraySpec(tf.TypeSpec):
    """`length` is a shape of one dimension, which is known for an array that cannot grow."""

    def __init__(
        self,
        dtype: tf.DType,
        element_shape: tf.TensorShape,
        length: tf.TensorShape,
        dynamic_size: bool,
        infer_shape: bool,
    ) -> None:
        self.dtype, self.element_shape, self.length = dtype, element_shape, length
        self.dynamic_size, self.infer_shape = dynamic_size, infer_shape

    value_type = property(lambda self: Packed)
    _component_specs = property(lambda self: tf.TensorSpec([], tf.variant))

    def _serialize(self) -> tuple[Any, ...]:
        return self.dtype, self.element_shape, self.length, self.dynamic_size, self.infer_shape

    def _to_components(self, value: "Packed") -> tf.Tensor:
        return value.flow

    def _from_components(self, flow: tf.Tensor) -> "Packed":
        return Packed(self, flow)

    def cast(self, value: Any, casting_context: Any) -> Any:
        given = value._type_spec if isinstance(value, Packed) else value
        if not (isinstance(given, ArraySpec) and given.is_subtype_of(self)):
            raise TypeError(f"Expected {self}, but got {given}")
        return value

    def is_subtype_of(self, other: Any) -> bool:
        return (
            isinstance(other, ArraySpec)
            and (self.dtype, self.dynamic_size, self.infer_shape)
            == (other.dtype, other.dynamic_size, other.infer_shape)
            and self.element_shape.is_subtype_of(other.element_shape)
            and self.length.is_subtype_of(other.length)
        )

    def from_tensors(self, tensors: Iterator[tf.Tensor]) -> tf.TensorArray:
        """Makes a result, which the caller gets as an array."""
        flow = next(tensors)
        if not tf.executing_eagerly() or gradients_util.PossibleTapeGradientTypes([flow]):
            return self.array_of(flow)
        return _array_with(_Returned(_core.List(flow), self))

    def array_of(self, flow: tf.Tensor) -> tf.TensorArray:
        """An array whose methods are list ops, which graphs and tapes record."""
        known = handle_data_util.get_handle_data(flow)
        if known is None or not known.shape_and_type:
            # Shape inference of TensorFlow's list ops, and their gradients, read this.
            template = list_ops.empty_tensor_list(self.element_shape, self.dtype)
            handle_data_util.copy_handle_data(template, flow)
        array = tf.TensorArray(
            self.dtype, flow=flow, dynamic_size=self.dynamic_size, infer_shape=self.infer_shape
        )
        array._implementation._element_shape = [self.element_shape]
        array._implementation._size = self.length[0]
        return array

    def __repr__(self) -> str:
        size = "dynamic_size=True" if self.dynamic_size else f"size={self.length[0]}"
        shapes = f"element_shape={self.element_shape}, infer_shape={self.infer_shape}"
        return f"TensorArray({self.dtype.name}, {size}, {shapes})"


class Packed(composite_tensor.CompositeTensor):
    def __init__(self, spec: ArraySpec, flow: tf.Tensor) -> None:
        self._spec, self.flow = spec, flow

    @property
    def _type_spec(self) -> ArraySpec:
        return self._spec


class _Returned(tensor_array_ops._EagerTensorArray):
    """An eager array that makes a tensor of each element only once it is changed."""

    def __init__(self, contents: _core.List, spec: ArraySpec) -> None:
        shape = contents.common_shape() if spec.infer_shape else None
        super().__init__(
            spec.dtype,
            size=0,
            dynamic_size=spec.dynamic_size,
            clear_after_read=False,
            infer_shape=spec.infer_shape,
            element_shape=spec.element_shape if shape is None else shape,
        )
        del self._tensor_array
        self.contents: _core.List | None = contents

    def __getattr__(self, name: str) -> Any:
        contents = vars(self).get("contents")
        if name != "_tensor_array" or contents is None:
            raise AttributeError(name)
        self._tensor_array = [contents[index] for index in range(len(contents))]
        self._previously_read_indices = contents.cleared()
        self.contents = None
        return self._tensor_array

    def __getstate__(self) -> dict[str, Any]:
        return {"_tensor_array": self._tensor_array, **vars(self)}

    def size(self, name: str | None = None) -> tf.Tensor:
        return super().size() if self.contents is None else tf.constant(len(self.contents))

    def read(self, index: Any, name: str | None = None) -> tf.Tensor:
        is_inside = self.contents is not None and 0 <= int(index) < len(self.contents)
        item = self.contents[int(index)] if self.contents and is_inside else None
        return super().read(index) if item is None else item

    def stack(self, name: str | None = None) -> tf.Tensor:
        rows = self.contents.rows() if self.contents else None
        return super().stack(name) if rows is None else rows

    def concat(self, name: str | None = None) -> tf.Tensor:
        rows = self.contents.rows() if self.contents else None
        if rows is None or rows.shape.rank < 2:
            return super().concat(name)
        return tf.reshape(rows, [rows.shape[0] * rows.shape[1], *rows.shape[2:]])


def _array_with(implementation: tensor_array_ops._EagerTensorArray) -> tf.TensorArray:
    array = tf.TensorArray.__new__(tf.TensorArray)
    array._implementation = implementation
    implementation.parent = weakref.ref(array)
    return array


def pack_eager(array: tensor_array_ops._EagerTensorArray, settings: Settings) -> Packed:
    takes_token = (
        settings.backend == "native" and tf.executing_eagerly() and not record.could_possibly_record()
    )
    contents = getattr(array, "contents", None)
    if takes_token and contents is not None:
        return Packed(_spec(array, array.element_shape, len(contents)), contents.token())

    items, shape = array._tensor_array, array.element_shape
    cleared = _cleared_slots(array)
    shapes = {item._shape_tuple() for item in items if item is not None}
    if array._infer_shape and len(shapes) == 1:  # `unstack` and `split` leave an eager array's shape unknown.
        shape = tf.TensorShape(*shapes)
    if takes_token:
        _library.follow_tensorflow()
        try:
            flow = _core.List(items, array.dtype.as_datatype_enum, dimensions(shape), cleared).token()
        except _core.Error as error:
            raise Places({}).translate_refusal(error) from None
    elif cleared:  # A list of TensorFlow's would give zeros for it.
        raise tf.errors.InvalidArgumentError(
            None,
            None,
            f"Element {cleared[0]} of a tf.TensorArray was cleared by a read, so the array cannot enter a "
            "function under a tape, in a graph or with XLA. Make it with clear_after_read=False.",
        )
    elif len(shapes) == 1 and all(item is not None for item in items):
        flow = list_ops.tensor_list_from_tensor(tf.stack(items), shape)
    else:
        flow = list_ops.tensor_list_reserve(shape, len(items), array.dtype)
        for index, item in enumerate(items):
            if item is not None:
                flow = list_ops.tensor_list_set_item(flow, index, item)
    return Packed(_spec(array, shape, len(items)), flow)


def _cleared_slots(array: tensor_array_ops._EagerTensorArray) -> list[int]:
    """An eager array refuses to read these again."""
    items = array._tensor_array
    return [index for index in array._previously_read_indices if index < len(items) and items[index] is None]


def _spec(array: Any, element_shape: tf.TensorShape, length: int | None) -> ArraySpec:
    grows = bool(array._dynamic_size)
    lengths = tf.TensorShape([None if grows else length])
    return ArraySpec(array.dtype, element_shape, lengths, grows, bool(array._infer_shape))


def pack_one(value: Any, settings: Settings) -> Any:
    if isinstance(value, tf.TensorArraySpec):
        return ArraySpec(
            value._dtype,
            value._element_shape,
            tf.TensorShape([None]),
            bool(value._dynamic_size),
            bool(value._infer_shape),
        )
    if not isinstance(value, tf.TensorArray):
        return value
    array = value._implementation
    if isinstance(array, tensor_array_ops._EagerTensorArray):
        return pack_eager(array, settings)
    (flow,) = tf.TensorArraySpec.from_value(value)._to_components(value)
    length = None if array._size is None else tf.get_static_value(array._size)
    return Packed(_spec(array, array.element_shape, length), flow)


def replace(structure: Any, kinds: tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """Changes the leaves of these kinds. A structure that has none stays the object that it was."""
    if not any(isinstance(leaf, kinds) for leaf in tf.nest.flatten(structure)):
        return structure
    return tf.nest.map_structure(lambda leaf: change(leaf) if isinstance(leaf, kinds) else leaf, structure)


def pack(structure: Any, settings: Settings) -> Any:
    """Makes the arrays in a structure, and their specs, fit to cross the edge of a function."""
    return replace(structure, (tf.TensorArray, tf.TensorArraySpec), lambda leaf: pack_one(leaf, settings))


def unpack(structure: Any) -> Any:
    return replace(structure, (Packed,), lambda packed: packed._type_spec.array_of(packed.flow))


def positions_of_arrays(trace_type: tf.types.experimental.TraceType) -> set[int]:
    """Which of the tensors that a value of this type flattens to are arrays."""
    specs = tf.nest.flatten(trace_type.placeholder_value(InternalPlaceholderContext(unnest_only=True)))
    positions, position = set(), 0
    for spec in specs:
        if isinstance(spec, ArraySpec):
            positions.add(position)
        position += len(spec.flatten()) if isinstance(spec, tf.TypeSpec) else 0
    return positions if position == len(trace_type.flatten()) else set()
