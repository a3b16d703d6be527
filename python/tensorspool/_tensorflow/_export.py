"""Writes down a traced function for a back end."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import full_type_pb2, function_pb2, graph_pb2, op_def_pb2
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops import handle_data_util
from tensorflow.python.ops.control_flow_util_v2 import resource_input_index

from . import _symbolic_gradients
from ._places import Places

_CALL = "call"
#: The type of a list's elements, then of their elements, and so on. Empty where nothing is known.
Elements = list[dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Source:
    """A graph of placeholders and one call of the traced function. `interop::Source` is its C++ twin."""

    name: str
    #: A GraphDef, with the shapes that tracing recorded.
    graph: bytes
    #: An OpList of the ops in it.
    ops: bytes
    #: Each is {"tensor": name, "type": type, "variable": type or None}, where a type is
    #: {"dtype": number, "shape": dimensions or None}.
    feeds: list[dict[str, Any]]
    #: What each feed is expected to hold. Code that counts on it must check it.
    elements: list[Elements]
    fetches: list[str]
    fetch_specs: list[tf.TensorSpec]
    is_stateful: bool
    #: For each output that is merely one of its resource inputs, that input. It is not fetched.
    passed_through: dict[int, int]
    #: Whether it calls back into Python.
    has_callbacks: bool
    #: Whether several devices must reach collective ops at the same time.
    joins_devices: bool
    places: Places
    #: `fallback`, `cpu`, `optimize` and `keep_stages`, as in CompileOptions.
    options: dict[str, Any]

    def interface(self) -> str:
        fields = {"feeds": self.feeds, "fetches": self.fetches, "targets": [_CALL], "options": self.options}
        return json.dumps(fields | {"elements": self.elements})

    def with_options(self, **options: Any) -> "Source":
        return dataclasses.replace(self, options=self.options | options)

    def for_shapes_of(self, inputs: Sequence[tf.Tensor]) -> "Source":
        feeds = [
            feed | {"type": _type(feed["type"]["dtype"], tensor.shape)}
            for feed, tensor in zip(self.feeds, inputs, strict=True)
        ]
        return dataclasses.replace(self, feeds=feeds)


def export(function: AtomicFunction, options: dict[str, Any], elements: dict[int, Elements]) -> Source:
    """`elements` says more of some inputs than tracing knows."""
    graph = graph_pb2.GraphDef()
    graph.versions.CopyFrom(function.graph.graph_def_versions)
    functions: dict[str, Any] = {}
    added = [function]
    while added:
        _add_library(graph.library, added, functions)
        added = list(_symbolic_gradients.expand(graph.library, functions))
    signature = graph.library.function[0].signature
    # Taking a gradient adds outputs to the trace, but not to the function that was made of it.
    inputs = function.graph.inputs[: len(signature.input_arg)]
    outputs = function.graph.outputs[: len(signature.output_arg)]

    names = [f"argument{index}" for index in range(len(inputs))]
    for name, tensor in zip(names, inputs, strict=True):
        graph.node.add(name=name, op="Placeholder").attr["dtype"].type = tensor.dtype.as_datatype_enum
    is_stateful = function.call_options.is_stateful
    call = graph.node.add(name=_CALL, op="StatefulPartitionedCall" if is_stateful else "PartitionedCall")
    call.input.extend(names)
    call.attr["f"].func.name = signature.name
    call.attr["Tin"].list.type.extend(argument.type for argument in signature.input_arg)
    call.attr["Tout"].list.type.extend(argument.type for argument in signature.output_arg)

    nodes = [node for definition in graph.library.function for node in definition.node_def]
    op_definitions = filter(None, map(op_def_registry.get, sorted({node.op for node in nodes})))
    passed_through = _passed_through(graph.library.function[0], functions)
    fetched = [index for index in range(len(outputs)) if index not in passed_through]
    return Source(
        name=function.graph.name,
        graph=graph.SerializeToString(deterministic=True),
        ops=op_def_pb2.OpList(op=op_definitions).SerializeToString(),
        feeds=[_feed(f"{name}:0", tensor) for name, tensor in zip(names, inputs, strict=True)],
        elements=[elements.get(index) or elements_of(tensor) for index, tensor in enumerate(inputs)],
        fetches=[f"{_CALL}:{index}" for index in fetched],
        fetch_specs=[tf.TensorSpec(outputs[index].shape, outputs[index].dtype) for index in fetched],
        is_stateful=is_stateful,
        passed_through=passed_through,
        has_callbacks=any("PyFunc" in node.op for node in nodes),
        joins_devices=len({node.device for node in nodes if _is_collective(node.op)}) > 1,
        places=Places({name: trace for name, each in functions.items() if (trace := trace_of(each))}),
        options=options,
    )


def _is_collective(op: str) -> bool:
    return op.startswith(("Collective", "Nccl"))


def trace_of(function: Any) -> tf.Graph | None:
    """A `Defun` or an imported function has only its definition."""
    return getattr(function, "_cached_graph", None)


def _add_library(library: function_pb2.FunctionDefLibrary, roots: list[Any], added: dict[str, Any]) -> None:
    """Adds the functions and those they call, to the library and by name."""
    pending = list(roots)
    while pending:
        function = pending.pop()
        name = tf.compat.as_str(function.name)
        if name in added:
            continue
        # A compiled function that this one calls becomes part of it.
        added[name] = function = getattr(function, "plain", function)
        definition = library.function.add()
        definition.CopyFrom(function.cached_definition)
        definition.signature.name = name
        if trace := trace_of(function):
            _add_shapes(definition, trace)
        is_atomic = isinstance(function, AtomicFunction)
        pending.extend(function.children if is_atomic else function._sub_functions.values())


def _add_shapes(definition: function_pb2.FunctionDef, trace: tf.Graph) -> None:
    operations = {operation.name: operation for operation in trace.get_operations()}
    for node in definition.node_def:
        # A list may have been declared with less of a shape than tracing knows.
        if (
            node.op in ("Const", "TensorListElementShape")
            or node.name not in operations
            or "_output_shapes" in node.attr
        ):
            continue
        outputs = operations[node.name].outputs
        if "Tout" in node.attr and node.op.endswith(("Call", "If", "Case")):
            outputs = outputs[: len(node.attr["Tout"].list.type)]
        elif node.op.endswith("While"):
            outputs = outputs[: len(node.attr["T"].list.type)]
        shapes = node.attr["_output_shapes"].list.shape
        for output in outputs:
            dims = None if len(outputs) > 1 and _is_stand_in(output) else dimensions(output.shape)
            shape = shapes.add(unknown_rank=dims is None)
            for size in dims or ():
                shape.dim.add(size=size)


def _is_stand_in(output: tf.Tensor) -> bool:
    """For a result that was not asked for, an op's shape function and its kernel often disagree."""
    return output.shape.num_elements() == 0 or not output.consumers()


def dimensions(shape: tf.TensorShape) -> list[int] | None:
    """A shape as the runtime spells it."""
    return None if shape.rank is None else [-1 if size is None else size for size in shape.as_list()]


def _type(dtype: int, shape: Any) -> dict[str, Any]:
    return {"dtype": dtype, "shape": dimensions(tf.TensorShape(shape))}


def _feed(name: str, tensor: tf.Tensor) -> dict[str, Any]:
    variable = None
    if tensor.dtype == tf.resource and (held := handle_data_util.get_handle_data(tensor).shape_and_type):
        variable = _type(held[0].dtype, held[0].shape)
    return {"tensor": name, "type": _type(tensor.dtype.as_datatype_enum, tensor.shape), "variable": variable}


def elements_of(tensor: tf.Tensor) -> Elements:
    if tensor.dtype != tf.variant or tensor.shape.rank != 0:
        return []
    held = handle_data_util.get_handle_data(tensor).shape_and_type[:1]
    return [_type(each.dtype, each.shape) for each in held if each.type.type_id == full_type_pb2.TFT_ARRAY]


def _passed_through(
    definition: function_pb2.FunctionDef, functions: dict[str, AtomicFunction]
) -> dict[int, int]:
    inputs = [argument.name for argument in definition.signature.input_arg]
    nodes = {node.name: node for node in definition.node_def}
    found = {}
    for index, output in enumerate(definition.signature.output_arg):
        if output.type == tf.resource.as_datatype_enum:
            # These say that the function makes the resource, or chooses it.
            with contextlib.suppress(ValueError, AssertionError):
                found[index] = resource_input_index(definition.ret[output.name], inputs, nodes, functions)
    return found
