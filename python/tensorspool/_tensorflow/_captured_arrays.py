"""Eager arrays that a traced function uses without taking them as arguments.

An eager array is a Python list, which cannot be read at a tensor's index, and nothing tells us that a
function has reached one. So while we trace, `tf.TensorArray` answers for such an array with a graph array,
whose list the function captures anew at each call.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import tensor_array_ops
from tensorflow.python.saved_model import save_context

from .._settings import Settings
from . import _arrays, _tracing

_FIELD = "_implementation"
_lock = threading.Lock()
#: For each trace in progress, its settings and the graph array for each eager one.
_traces: dict[tf.Graph, tuple[Settings, dict[Any, tf.TensorArray]]] = {}


@contextlib.contextmanager
def capturing(graph: tf.Graph, settings: Settings) -> Iterator[None]:
    with _lock:
        _traces[graph] = settings, {}
        setattr(tf.TensorArray, _FIELD, property(_get, _set))
    try:
        yield
    finally:
        with _lock:
            del _traces[graph]
            if not _traces:
                delattr(tf.TensorArray, _FIELD)


def _set(array: tf.TensorArray, implementation: Any) -> None:
    vars(array)[_FIELD] = implementation


def _get(array: tf.TensorArray) -> Any:
    own = vars(array)[_FIELD]
    if not isinstance(own, tensor_array_ops._EagerTensorArray) or tf.executing_eagerly():
        return own
    graph = _tracing.enclosing_trace()
    if graph is None or graph not in _traces:
        return own
    settings, stand_ins = _traces[graph]
    if own not in stand_ins:
        with graph.as_default(), tf.control_dependencies(None):
            stand_ins[own] = _capture(graph, own, settings)
    return vars(stand_ins[own])[_FIELD]


def _capture(graph: Any, array: tensor_array_ops._EagerTensorArray, settings: Settings) -> tf.TensorArray:
    if save_context.in_save_context():  # A saved model holds the elements of now.
        return _arrays.unpack(_arrays.pack_eager(array, settings))
    with tf.init_scope():
        spec = _arrays.pack_eager(array, settings)._type_spec

    def present_list() -> tf.Tensor:
        packed = _arrays.pack_eager(array, settings)
        if not packed._type_spec.is_subtype_of(spec):
            raise ValueError(
                f"{graph_name} captured a {spec}, which has since become a {packed._type_spec}. "
                "Pass the array as an argument."
            )
        return packed.flow

    graph_name = graph.name
    return spec.array_of(
        graph.capture_call_time_value(present_list, tf.TensorSpec([], tf.variant), key=array)
    )
