"""Eager calls on other libraries' arrays that lie on the GPU.

TensorFlow picks the trace by stand-ins, which are tensors of the same types whose memory is never touched.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import _core
from .._gpu_arrays import copy_to_host, is_on_gpu
from . import _arrays


def kinds_on_gpu(arguments: Any) -> tuple[type, ...]:
    """The classes of such arrays among the arguments."""
    leaves = tf.nest.flatten(arguments)
    return tuple({type(leaf) for leaf in leaves if not tf.is_tensor(leaf) and is_on_gpu(leaf)})


@functools.lru_cache(256)
def _stand_in(position: int, dtype: int, shape: tuple[int, ...]) -> tf.Tensor:
    with tf.device("CPU"):
        return tf.raw_ops.Empty(shape=shape, dtype=tf.as_dtype(dtype))


def _replace(arguments: Any, kinds: tuple[type, ...], convert: Callable[[Any], Any]) -> Any:
    return _arrays.replace(arguments, kinds, lambda array: convert(array) if is_on_gpu(array) else array)


def with_stand_ins(arguments: Any, kinds: tuple[type, ...]) -> tuple[Any, dict[int, Any]]:
    """Also gives each array by the `id` of its stand-in."""
    arrays: dict[int, Any] = {}

    def stand_in(array: Any) -> tf.Tensor:
        dtype, shape = _core.type_on_gpu(array.__dlpack__())
        tensor = _stand_in(len(arrays), dtype, tuple(shape))
        arrays[id(tensor)] = array
        return tensor

    return _replace(arguments, kinds, stand_in), arrays


def on_host(arguments: Any, kinds: tuple[type, ...]) -> Any:
    def copy(array: Any) -> tf.Tensor:
        dtype, _ = _core.type_on_gpu(array.__dlpack__())
        return tf.constant(copy_to_host(array.__dlpack__(), tf.as_dtype(dtype).as_numpy_dtype))

    return _replace(arguments, kinds, copy)
