"""`SymbolicGradient`, which graphs hold for the gradient of a `Defun` or of an imported function.

TensorFlow works that gradient out when the graph first runs. Here it is traced, and the node becomes a call.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import function_pb2, node_def_pb2
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import function_def_to_graph, op_def_registry, ops

from ._callees import callees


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
    """Under `tf.function`, TensorFlow too takes no notice of a `grad_func`."""
    named, count = node.attr["f"].func, len(node.attr["Tout"].list.type)

    def forward(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        if named.name in functions:
            return _inline(named.name, inputs, library, functions)
        declared = {each.name for each in op_def_registry.get(named.name).attr}
        attributes = {name: value for name, value in named.attr.items() if name in declared}
        return ops.get_default_graph().create_op(named.name, inputs, attrs=attributes).outputs

    def gradient(*tensors: tf.Tensor) -> list[tf.Tensor]:
        inputs = list(tensors[:count])
        found = tf.gradients(forward(inputs), inputs, tensors[count:])
        return [
            tf.zeros_like(value) if each is None else tf.convert_to_tensor(each)
            for value, each in zip(inputs, found, strict=True)
        ]

    specs = [tf.TensorSpec(None, dtype) for dtype in node.attr["Tin"].list.type]
    with ops.init_scope():
        return tf.function(gradient, autograph=False).get_concrete_function(*specs)._inference_function


def _inline(
    name: str, inputs: list[tf.Tensor], library: function_pb2.FunctionDefLibrary, functions: dict[str, Any]
) -> list[tf.Tensor]:
    """Adds the function's ops to the default graph."""
    definitions = {definition.signature.name: definition for definition in library.function}
    called, pending = {}, [name]
    while pending:
        for node in definitions[pending.pop()].node_def:
            for callee in callees(node, definitions):
                if callee not in called:
                    called[callee] = functions[callee]
                    pending.append(callee)
    for function in called.values():
        ops.get_default_graph()._add_function_recursive(function)
    definition = definitions[name]
    graph, names = function_def_to_graph.function_def_to_graph_def(definition)
    feeds = {
        f"{argument.name}:0": each
        for argument, each in zip(definition.signature.input_arg, inputs, strict=True)
    }
    fetches = [names[definition.ret[argument.name]] for argument in definition.signature.output_arg]
    graph.ClearField("library")
    return tf.import_graph_def(graph, feeds, fetches)
