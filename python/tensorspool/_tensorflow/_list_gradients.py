"""Right gradients for a list's gather and scatter, in the traces that tensorspool compiles.

TensorFlow's own are wrong where an index repeats, and fail where a scatter lengthens the list. Each one here
amends the result of TensorFlow's, which all other graphs still get as it is. Eager code gets the right ones,
because the array that a call returns under a tape is a list, where TensorFlow's eager arrays are not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops
from tensorflow.python.ops import handle_data_util, list_ops

from . import _tracing

_Gradient = Callable[[Any, tf.Tensor], tuple[Any, ...]]


def _may_repeat(indices: tf.Tensor) -> bool:
    known = tf.get_static_value(indices)
    if known is not None:
        return np.unique(known).size < known.size
    return indices.op.type != "Range"


def _groups(indices: tf.Tensor) -> tf.Tensor:
    """For each index, a number below their count that it shares with its equals. Shapes stay static."""
    indices = tf.reshape(indices, [-1])
    ascending = -tf.math.top_k(-indices, tf.size(indices)).values
    return tf.searchsorted(ascending, indices)


def _without_overwritten(rows: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    if rows.dtype == tf.variant or not _may_repeat(indices):
        return rows
    groups = _groups(indices)
    positions = tf.range(tf.size(groups))
    last = tf.gather(tf.math.unsorted_segment_max(positions, groups, tf.size(groups)), groups)
    column = tf.concat([[tf.size(groups)], tf.ones([tf.rank(rows) - 1], tf.int32)], 0)
    kept = tf.where(tf.reshape(last == positions, column), rows, tf.zeros([], rows.dtype))
    kept.set_shape(rows.shape)
    return kept


def _of_gather(original: _Gradient, op: Any, rows: tf.Tensor) -> tuple[Any, ...]:
    indices = op.inputs[1]
    if rows.dtype != tf.variant and _may_repeat(indices):
        # Equal indices get the same sum, so it does not matter which of them is written last.
        groups = _groups(indices)
        rows = tf.gather(tf.math.unsorted_segment_sum(rows, groups, tf.size(groups)), groups)
    return original(op, rows)


def _of_scatter(original: _Gradient, op: Any, items: tf.Tensor) -> tuple[Any, ...]:
    rows, *others = original(op, items)
    return _without_overwritten(rows, op.inputs[1]), *others


def _of_scatter_into(original: _Gradient, op: Any, items: tf.Tensor) -> tuple[Any, ...]:
    of_list, rows, of_indices = original(op, items)
    cut = list_ops.tensor_list_resize(of_list, list_ops.tensor_list_length(op.inputs[0]))
    handle_data_util.copy_handle_data(of_list, cut)
    return cut, _without_overwritten(rows, op.inputs[2]), of_indices


def _amend(op_name: str, amended: Callable[[_Gradient, Any, tf.Tensor], tuple[Any, ...]]) -> None:
    entry = ops._gradient_registry._registry[op_name]
    original = entry["type"]

    def gradient(op: Any, upstream: tf.Tensor) -> tuple[Any, ...]:
        is_ours = (
            tf.executing_eagerly() or _tracing.is_compiled_anyway() or _tracing.enclosing_trace() is not None
        )
        return amended(original, op, upstream) if is_ours else original(op, upstream)

    entry["type"] = gradient


def install() -> None:
    _amend("TensorListGather", _of_gather)
    _amend("TensorListScatter", _of_scatter)
    _amend("TensorListScatterV2", _of_scatter)
    _amend("TensorListScatterIntoExistingList", _of_scatter_into)
