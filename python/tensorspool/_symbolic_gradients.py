"""`SymbolicGradient`, which graphs hold for the gradient of a `Defun` or of an imported function.

TensorFlow works that gradient out when the graph first runs. Here it is traced, and the node becomes a call.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import function_pb2, node_def_pb2
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import op_def_registry, ops
from tensorflow.python.saved_model import function_deserialization


def expand(library: function_pb2.FunctionDefLibrary, functions: dict[str, Any]) -> Iterator[AtomicFunction]:
    """Changes each such node in the library, and yields the function that it now calls."""
    for definition in library.function:
        for node in definition.node_def:
            if node.op == "SymbolicGradient":
                gradient = _trace(node, library, functions)
                node.op = "StatefulPartitionedCall"
                node.attr["f"].func.Clear()
                node.attr["f"].func.name = gradient.name
                yield gradient


def _trace(
    node: node_def_pb2.NodeDef, library: function_pb2.FunctionDefLibrary, functions: dict[str, Any]
) -> AtomicFunction:
    named, count = node.attr["f"].func, len(node.attr["Tout"].list.type)
    custom = getattr(functions.get(named.name), "grad_func_name", None)
    if custom:
        return functions[custom]
    with ops.init_scope():
        loaded = {} if named.name not in functions else _load(named.name, library)

        def forward(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
            if named.name in loaded:
                return tf.nest.flatten(loaded[named.name]._call_flat(inputs, []))
            attributes = {each.name for each in op_def_registry.get(named.name).attr}
            given = {name: value for name, value in named.attr.items() if name in attributes}
            return ops.get_default_graph().create_op(named.name, inputs, attrs=given).outputs

        def gradient(*tensors: tf.Tensor) -> list[tf.Tensor]:
            inputs = list(tensors[:count])
            found = tf.gradients(forward(inputs), inputs, tensors[count:], stop_gradients=inputs)
            return [
                tf.zeros_like(value) if each is None else tf.convert_to_tensor(each)
                for value, each in zip(inputs, found, strict=True)
            ]

        specs = [tf.TensorSpec(None, dtype) for dtype in node.attr["Tin"].list.type]
        return tf.function(gradient, autograph=False).get_concrete_function(*specs)._inference_function


def _load(root: str, library: function_pb2.FunctionDefLibrary) -> dict[str, Any]:
    """Concrete functions, which have gradients, for a function and those that it calls."""
    definitions = {definition.signature.name: definition for definition in library.function}
    needed, pending = {}, [root]
    while pending:
        name = pending.pop()
        if name in definitions and name not in needed:
            needed[name] = definitions[name]
            for node in definitions[name].node_def:
                pending.append(node.op)
                pending += [
                    each.name for value in node.attr.values() for each in (value.func, *value.list.func)
                ]
    return function_deserialization.load_function_def_library(
        function_pb2.FunctionDefLibrary(function=needed.values())
    )
