"""The functions of `tf.data`. TensorFlow's own threads call them, so their graph chooses who runs them."""

import uuid
from collections.abc import Sequence

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.framework import ops
from tensorflow.python.ops import handle_data_util

from .. import _core
from ._hooks import Tensors


def _emit(
    op: str, contest: str, fixed: Tensors, listed: Tensors, dtypes: Sequence[tf.DType]
) -> list[tf.Tensor]:
    types = AttrValue.ListValue(type=[tensor.dtype.as_datatype_enum for tensor in listed])
    attributes = {"T": AttrValue(list=types), "_contest": AttrValue(s=contest.encode())}
    return ops.get_default_graph().create_op(op, [*fixed, *listed], dtypes, attrs=attributes).outputs


def contest_between(
    compiled: ConcreteFunction, plain: ConcreteFunction, is_timed: bool, draws_seeded: bool
) -> ConcreteFunction:
    """A function for a dataset, which calls one of the two. Contest.h shows its graph."""
    name = uuid.uuid4().hex
    # An iterator whose function is stateful cannot be checkpointed.
    compiled._inference_function.executable().has_varying_arguments = True

    def call(*args: tf.Tensor) -> Tensors:
        is_compiled, ticket = _emit("TensorspoolTurn", name, [], args, [tf.bool, tf.int64])
        is_compiled.set_shape([])
        values = tf.cond(
            is_compiled,
            lambda: tf.nest.flatten(compiled._call_flat(list(args), compiled.captured_inputs)),
            lambda: tf.nest.flatten(plain._call_flat(list(args), plain.captured_inputs)),
        )
        values = tf.nest.flatten(values)
        results = _emit("TensorspoolLap", name, [ticket], values, [value.dtype for value in values])
        for value, result in zip(values, results, strict=True):
            result.set_shape(value.shape)
            handle_data_util.copy_handle_data(value, result)
        return results

    call.__name__ = plain.graph.name
    arguments = plain.inputs[: len(plain.inputs) - len(plain.captured_inputs)]
    traced = tf.function(
        call,
        input_signature=[tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in arguments],
        autograph=False,
    )
    traced._attributes = {"_tf_data_function": True}  # `tf.function` admits only public ones.
    caller = traced.get_concrete_function()
    caller._tensorspool_parts = (
        compiled,
        plain,
        _core.Contest.begin(name, plain.graph.name, is_timed, draws_seeded),
    )
    return caller
