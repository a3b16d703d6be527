"""Arguments and results, to and from the static tensors that Xla/Bufferize.h describes."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import gen_array_ops, gen_list_ops, gen_optional_ops, gen_resource_variable_ops

from .. import _core

Dims = tuple[int, ...]

#: A list's rows are padded to a power of two from here up, so that lists of many lengths share a program.
LEAST_ROWS = 16


class ArgumentKind(enum.IntEnum):
    TENSOR, VARIABLE, ALIAS, LIST, SEALED, FOREIGN = range(6)


class ResultKind(enum.IntEnum):
    TENSOR, LIST, SEALED, HANDLE, INCREMENT, PATCH, VARIABLE = range(7)


class Argument(NamedTuple):
    kind: int
    dtype: int = 0
    shape: Dims | None = None
    declared: Dims | None = None
    dense: bool = True
    number: int = -1
    form: Dims = ()


class Result(NamedTuple):
    kind: int
    dtype: int
    outputs: int
    numbers: int
    argument: int
    form: list[int]


FOREIGN = Argument(ArgumentKind.FOREIGN)


def flatten(
    inputs: Sequence[Any], feeds: Sequence[dict[str, Any]], padded: Sequence[Argument] = ()
) -> tuple[tuple[Argument, ...], list[tf.Tensor]]:
    """`padded` says what to pad the tensors to."""
    sizes: set[int] = set()
    arguments: list[Argument] = []
    tensors: list[tf.Tensor] = []
    variables: dict[str, int] = {}
    for index, (tensor, feed) in enumerate(zip(inputs, feeds, strict=True)):
        dtype = tensor.dtype
        if dtype is tf.resource:
            # One variable may come as an argument and also be captured.
            first = variables.setdefault(tensor._summarize_value(), index)
            is_alias = first != index and arguments[first].kind == ArgumentKind.VARIABLE
            argument, flat = (
                (Argument(ArgumentKind.ALIAS, number=first), []) if is_alias else _variable(tensor, feed)
            )
        elif dtype is tf.variant:
            argument, flat = _variant(tensor)
        elif dtype is tf.string:
            argument, flat = FOREIGN, []
        elif padded and padded[index].form:
            argument, flat = padded[index], _padded(tensor, padded[index], sizes)
        else:
            argument, flat = Argument(ArgumentKind.TENSOR, dtype._type_enum, tensor._shape_tuple()), [tensor]
        arguments.append(argument)
        tensors += flat
    return tuple(arguments), tensors


def _padded(tensor: tf.Tensor, argument: Argument, given: set[int]) -> list[tf.Tensor]:
    shape = tensor._shape_tuple()
    paddings = [[0, bound - size] for size, bound in zip(shape, argument.shape or (), strict=True)]
    flat = [gen_array_ops.pad(tensor, paddings)]
    for size, number in zip(shape, argument.form[::2], strict=True):
        if number >= 0 and number not in given:
            given.add(number)
            flat.append(tf.constant(size))
    return flat


def is_numeric(dtype: tf.DType) -> bool:
    return dtype not in (tf.string, tf.variant, tf.resource)


def _variable(handle: tf.Tensor, feed: dict[str, Any]) -> tuple[Argument, list[tf.Tensor]]:
    if feed["variable"] is None or not is_numeric(dtype := tf.as_dtype(feed["variable"]["dtype"])):
        return FOREIGN, []
    try:
        value = gen_resource_variable_ops.read_variable_op(handle, dtype)
    except tf.errors.OpError:  # A table's handle describes its contents as a variable's does.
        return FOREIGN, []
    return Argument(ArgumentKind.VARIABLE, dtype._type_enum, value._shape_tuple()), [value]


def _variant(variant: tf.Tensor) -> tuple[Argument, list[tf.Tensor]]:
    try:
        form, dtypes, inner = gen_optional_ops.optional_get_value(
            variant, [tf.int64, tf.int32, tf.variant], [None] * 3
        )
    except tf.errors.OpError:
        return _list(variant)
    types = dtypes.numpy().tolist()
    leaves = gen_optional_ops.optional_get_value(inner, types, [None] * len(types)) if types else []
    return Argument(ArgumentKind.SEALED, form=tuple(form.numpy().tolist())), leaves


def _sealed(form: list[int], leaves: Sequence[tf.Tensor]) -> tf.Tensor:
    inner = gen_optional_ops.optional_from_value(leaves) if leaves else gen_optional_ops.optional_none()
    dtypes = tf.constant([leaf.dtype.as_datatype_enum for leaf in leaves], tf.int32)
    return gen_optional_ops.optional_from_value([tf.constant(form, tf.int64), dtypes, inner])


def _list(variant: tf.Tensor) -> tuple[Argument, list[tf.Tensor]]:
    try:
        contents = _core.List(variant)
        dtype, declared, limit = contents.describe()
    except _core.Error:
        return FOREIGN, []
    if not is_numeric(tf.as_dtype(dtype)):
        return FOREIGN, []
    count = len(contents)
    argument = Argument(
        ArgumentKind.LIST, dtype, declared=None if declared is None else tuple(declared), number=limit
    )
    items = {index: item.numpy() for index in range(count) if (item := contents[index]) is not None}
    shapes = {item.shape for item in items.values()}
    if not items:
        return argument, [tf.constant(count)]
    if len({len(shape) for shape in shapes}) > 1:
        return FOREIGN, []
    capacity = max(LEAST_ROWS, 1 << (count - 1).bit_length())
    rows = np.zeros((capacity, *map(max, zip(*shapes, strict=True))), tf.as_dtype(dtype).as_numpy_dtype)
    table = np.zeros((capacity, rows.ndim), np.int32)
    for index, item in items.items():
        place: Any = (index, *map(slice, item.shape))
        rows[place] = item
        table[index] = 1, *item.shape
    argument = argument._replace(shape=rows.shape, dense=len(items) == count and len(shapes) == 1)
    return argument, [tf.constant(count), tf.constant(rows), tf.constant(table)]


def _cut(tensor: tf.Tensor, sizes: Sequence[Any]) -> tf.Tensor:
    return gen_array_ops._slice(tensor, [0] * len(sizes), sizes) if sizes else tensor


def _store(kind: int, handle: tf.Tensor, outputs: Sequence[tf.Tensor], numbers: Sequence[Any]) -> None:
    """Keeps what other threads have meanwhile added to the variable, or written to other places of it."""
    if kind == ResultKind.INCREMENT:
        gen_resource_variable_ops.assign_add_variable_op(handle, outputs[0])
        if numbers and (tf.is_tensor(numbers[0]) or numbers[0]):
            gen_resource_variable_ops.assign_add_variable_op(handle, outputs[1])
    elif kind == ResultKind.PATCH:
        places = tf.where(outputs[1])
        tf.raw_ops.ResourceScatterNdUpdate(
            ref=handle, indices=places, updates=tf.gather_nd(outputs[0], places)
        )
    else:
        gen_resource_variable_ops.assign_variable_op(handle, _cut(outputs[0], numbers))


def _tensor_list(dtype: tf.DType, outputs: Sequence[tf.Tensor], numbers: Sequence[int]) -> tf.Tensor:
    length, limit, rank, *dims = numbers
    declared = tf.constant(dims[:rank] if rank >= 0 else -1, tf.int32)
    table = outputs[1].numpy()[:length] if outputs else np.zeros((0, 1), np.int32)
    if limit < 0 and len(table) > 0 and table[0, 0] == 1 and (table == table[0]).all():
        return gen_list_ops.tensor_list_from_tensor(
            _cut(outputs[0], [length, *table[0, 1:].tolist()]), declared
        )
    flow = gen_list_ops.tensor_list_resize(gen_list_ops.empty_tensor_list(declared, limit, dtype), length)
    # One scatter for each shape, as an eager op copies the list that it changes.
    for row in np.unique(table[table[:, 0] == 1], axis=0):
        indices = np.flatnonzero((table == row).all(axis=1)).astype(np.int32)
        rows = _cut(tf.gather(outputs[0], indices), [len(indices), *row[1:].tolist()])
        flow = gen_list_ops.tensor_list_scatter_into_existing_list(flow, rows, indices)
    return flow


def unflatten(
    results: Sequence[Result], outputs: list[tf.Tensor], header: list[Any], inputs: Sequence[Any]
) -> list[tf.Tensor]:
    """Gives the results of a run that succeeded, and stores the variables that it changed.

    In a graph, the header is a list of scalars.
    """
    values, output, number = [], 1, 1
    for result in results:
        own, numbers = outputs[output : output + result.outputs], header[number : number + result.numbers]
        output, number = output + result.outputs, number + result.numbers
        if result.kind == ResultKind.TENSOR:
            values.append(_cut(own[0], numbers))
        elif result.kind == ResultKind.LIST:
            values.append(_tensor_list(tf.as_dtype(result.dtype), own, numbers))
        elif result.kind == ResultKind.SEALED:
            values.append(_sealed(result.form, own))
        elif result.kind == ResultKind.HANDLE:
            values.append(_core.alias(inputs[result.argument]))
        else:
            _store(result.kind, inputs[result.argument], own, numbers)
    return values
