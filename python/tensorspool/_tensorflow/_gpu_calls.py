"""Eager calls on other libraries' arrays that lie on the GPU.

TensorFlow picks the trace by stand-ins, which are tensors of the same types whose memory is never touched.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import _core
from .._gpu_arrays import borrow, copy_to_host, is_on_gpu
from . import _arrays


def kinds_on_gpu(arguments: Any) -> tuple[type, ...]:
    """The classes of such arrays among the arguments."""
    leaves = tf.nest.flatten(arguments)
    return tuple({type(leaf) for leaf in leaves if not tf.is_tensor(leaf) and is_on_gpu(leaf)})


@functools.lru_cache(256)
def _stand_in(position: int, dtype: int, shape: tuple[int, ...]) -> tf.Tensor:
    with tf.device("CPU"):
        return tf.raw_ops.Empty(shape=shape, dtype=tf.as_dtype(dtype))


def _replace(arguments: Any, kinds: tuple[type, ...], convert: Callable[[_core.ForeignArray], Any]) -> Any:
    return _arrays.replace(
        arguments, kinds, lambda array: convert(borrow(array)) if is_on_gpu(array) else array
    )


def with_stand_ins(arguments: Any, kinds: tuple[type, ...]) -> tuple[Any, dict[int, _core.ForeignArray]]:
    """For a plain eager call only, as stand-ins are kept. Also gives each array by the `id` of its own."""
    arrays: dict[int, _core.ForeignArray] = {}

    def stand_in(array: _core.ForeignArray) -> tf.Tensor:
        tensor = _stand_in(len(arrays), array.dtype, tuple(array.shape))
        arrays[id(tensor)] = array
        return tensor

    return _replace(arguments, kinds, stand_in), arrays


def on_host(arguments: Any, kinds: tuple[type, ...]) -> Any:
    def copy(array: _core.ForeignArray) -> tf.Tensor:
        return tf.constant(copy_to_host(array, tf.as_dtype(array.dtype).as_numpy_dtype))

    return _replace(arguments, kinds, copy)
