"""Makes the same program the same bytes, in every process and every trace.

TensorFlow puts serial numbers in the names of functions and of what they capture. `Dataset.snapshot` finds
its data by a hash of a graph that may hold those bytes, and a function traced again finds its code by them.
"""

import dataclasses
import hashlib
import re

from tensorflow.core.framework import function_pb2, graph_pb2

from ._callees import CONTROL_FLOW, callees, function_attributes, interface_of
from ._export import Source

_SERIAL_NUMBER = re.compile(r"_\d+")
#: The compiler asks only whether a function has these.
_OTHER_HALVES = "backward_function_name", "forward_function_name"


def key_of(source: Source) -> str:
    """Equal for sources that compile to the same code."""
    parts = source.graph, source.ops, source.interface().encode()
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def without_serial_numbers(source: Source) -> Source:
    """A function that TensorFlow may have to call, such as a dataset's, keeps the name that it knows."""
    graph = graph_pb2.GraphDef.FromString(source.graph)
    functions = {function.signature.name: function for function in graph.library.function}
    reached, kept = _reach(graph, functions)
    names = {
        name: name if name in kept else f"{_SERIAL_NUMBER.sub('', name)}.{index}"
        for index, name in enumerate(reached)
    }
    # A node whose op is a function is read by the names of that function's outputs.
    used_as_ops = {node.op for name in reached for node in functions[name].node_def}
    for nodes in graph.node, *(functions[name].node_def for name in reached):
        for node in nodes:
            node.op = names.get(node.op, node.op)
            for attribute in function_attributes(node):
                attribute.name = names.get(attribute.name, attribute.name)
            if "_gradient_op_type" in node.attr:
                del node.attr["_gradient_op_type"]
    interfaces: dict[bytes, int] = {}
    for name in reached:
        _rename(functions[name], names[name], keeps_outputs=name in used_as_ops)
        if interface := interface_of(functions[name]):
            functions[name].attr["api_implements"].s = b"%d" % interfaces.setdefault(
                interface, len(interfaces)
            )
    result = graph_pb2.GraphDef(node=graph.node, versions=graph.versions)
    result.library.function.extend(functions[name] for name in reached)
    return dataclasses.replace(
        source, graph=result.SerializeToString(deterministic=True), places=source.places.renamed(names)
    )


def _reach(
    graph: graph_pb2.GraphDef, functions: dict[str, function_pb2.FunctionDef]
) -> tuple[list[str], set[str]]:
    """The functions in use, in an order that their names have no part in, and those that must keep them."""
    seen: dict[tuple[str, bool], None] = {}
    pending = [(graph.node, False)]
    while pending:
        nodes, is_kept = pending.pop()
        for node in nodes:
            for name in callees(node, functions):
                visit = name, is_kept or (node.op not in CONTROL_FLOW and node.op != name)
                if visit not in seen:
                    seen[visit] = None
                    pending.append((functions[name].node_def, visit[1]))
    return list(dict.fromkeys(name for name, _ in seen)), {name for name, is_kept in seen if is_kept}


def _rename(function: function_pb2.FunctionDef, name: str, keeps_outputs: bool) -> None:
    signature = function.signature
    signature.name = name
    for half in _OTHER_HALVES:
        if half in function.attr:
            function.attr[half].s = b"_"
    for notes in function.arg_attr.values():
        notes.attr.pop("_user_specified_name", None)
    # No node's name can begin with an underscore.
    inputs: dict[str, str] = {}
    for index, argument in enumerate(signature.input_arg):
        inputs |= {argument.name: f"_input{index}", f"^{argument.name}": f"^_input{index}"}
        argument.name = f"_input{index}"
    for node in function.node_def:
        node.input[:] = [inputs.get(each, each) for each in node.input]
    results = [function.ret[argument.name] for argument in signature.output_arg]
    function.ret.clear()
    for index, (argument, result) in enumerate(zip(signature.output_arg, results, strict=True)):
        argument.name = argument.name if keeps_outputs else f"_output{index}"
        function.ret[argument.name] = inputs.get(result, result)
