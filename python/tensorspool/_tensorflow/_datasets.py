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


def _types_of(tensors: Tensors) -> AttrValue:
    return AttrValue(list=AttrValue.ListValue(type=[tensor.dtype.as_datatype_enum for tensor in tensors]))


def _emit(
    op: str, contest: str, fixed: Tensors, listed: Tensors, dtypes: Sequence[tf.DType]
) -> list[tf.Tensor]:
    attributes = {"T": _types_of(listed), "_contest": AttrValue(s=contest.encode())}
    return ops.get_default_graph().create_op(op, [*fixed, *listed], dtypes, attrs=attributes).outputs


def _either(
    condition: tf.Tensor, compiled: ConcreteFunction, plain: ConcreteFunction, args: Tensors
) -> list[tf.Tensor]:
    """`tf.cond` would wrap each in a function, and TensorFlow's hash of two such alike is not stable."""
    graph = ops.get_default_graph()
    branches = {"then_branch": compiled._inference_function.in_graph(), "else_branch": plain.inference_fn}
    attributes = {"_lower_using_switch_merge": AttrValue(b=True)}
    for name, branch in branches.items():
        graph._add_function_recursive(branch)
        attributes[name] = AttrValue(func={"name": branch.name})
    inputs = [*args, *map(graph.capture, plain.captured_inputs)]
    dtypes = [tensor.dtype for tensor in plain.outputs]
    attributes |= {"Tin": _types_of(inputs), "Tout": _types_of(plain.outputs)}
    op = (
        "If"
        if any(branch.cached_definition.signature.is_stateful for branch in branches.values())
        else "StatelessIf"
    )
    return graph.create_op(op, [condition, *inputs], dtypes, attrs=attributes).outputs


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
        values = _either(is_compiled, compiled, plain, args)
        results = _emit("TensorspoolLap", name, [ticket], values, [value.dtype for value in values])
        for value, result in zip(plain.outputs, results, strict=True):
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
