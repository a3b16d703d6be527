"""Tells whether the graph being built is one that tensorspool is going to compile."""

import contextlib
import threading
import weakref
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.python.framework import ops

_ours: weakref.WeakSet[tf.Graph] = weakref.WeakSet()


class _Thread(threading.local):
    differentiating = False


_thread = _Thread()


def claim_default_graph() -> None:
    _ours.add(ops.get_default_graph())


@contextlib.contextmanager
def differentiating() -> Iterator[None]:
    """While TensorFlow builds the gradient of a trace of ours, in graphs that it never shows us."""
    before, _thread.differentiating = _thread.differentiating, True
    try:
        yield
    finally:
        _thread.differentiating = before


def _enclosing_graphs() -> Iterator[tf.Graph]:
    graph = ops.get_default_graph()
    while graph.building_function:
        yield graph
        graph = getattr(graph, "outer_graph", None) or tf.Graph()


def enclosing_trace() -> tf.Graph | None:
    """The innermost trace of ours, however deep inside it the default graph lies."""
    return next((graph for graph in _enclosing_graphs() if graph in _ours), None)


def is_compiled_anyway() -> bool:
    """Whether ops made now belong to a trace of ours alone. A nested `tf.function` has other callers too."""
    functions = (graph for graph in _enclosing_graphs() if not getattr(graph, "is_control_flow_graph", False))
    return _thread.differentiating or next(functions, None) in _ours
