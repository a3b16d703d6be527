"""The functions that a node calls."""

import functools
from collections.abc import Iterator, Mapping

from tensorflow.core.framework import attr_value_pb2, function_pb2, node_def_pb2
from tensorflow.python.framework import op_def_registry

#: The compiler inlines the functions that these name.
CONTROL_FLOW = frozenset(
    {"PartitionedCall", "StatefulPartitionedCall"}
    | {prefix + op for prefix in ("", "Stateless") for op in ("While", "If", "Case")}
)


@functools.lru_cache(4096)
def _names_of_function_attributes(op: str) -> list[str]:
    definition = op_def_registry.get(op)
    return [attribute.name for attribute in definition.attr if "func" in attribute.type] if definition else []


def function_attributes(node: node_def_pb2.NodeDef) -> Iterator[attr_value_pb2.NameAttrList]:
    for name in _names_of_function_attributes(node.op):
        if name in node.attr:
            value = node.attr[name]
            yield from [value.func] if value.HasField("func") else value.list.func


def _text(function: function_pb2.FunctionDef, attribute: str) -> bytes:
    return function.attr[attribute].s if attribute in function.attr else b""


def interface_of(function: function_pb2.FunctionDef) -> bytes:
    """A call may go to any function with the same one."""
    return _text(function, "api_implements")


def is_for_cpu(function: function_pb2.FunctionDef) -> bool:
    return bool(interface_of(function)) and _text(function, "api_preferred_device") == b"CPU"


def callees(node: node_def_pb2.NodeDef, functions: Mapping[str, function_pb2.FunctionDef]) -> list[str]:
    """The functions that the node names, and those that may stand in for them on a CPU."""
    named = [node.op, *(attribute.name for attribute in function_attributes(node))]
    names = [name for name in named if name in functions]
    if interfaces := {interface_of(functions[name]) for name in names} - {b""}:
        names += [
            name
            for name, function in functions.items()
            if interface_of(function) in interfaces and is_for_cpu(function)
        ]
    return names
