"""Grappler never inlines a function that has an implementation for each device, as tf_keras's LSTM does.

Its loop and that loop's gradient would then be compiled apart, with lists between them. Where the
implementation that is called is the one for the CPU anyway, a copy without the choice can be inlined.
"""

from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from ._callees import CONTROL_FLOW, function_attributes, interface_of, is_for_cpu

_CHOICE = "api_implements", "api_preferred_device", "backward_function_name", "forward_function_name"


def copy_without_choices(
    root: AtomicFunction, definitions: list[FunctionDef], suffix: str
) -> list[AtomicFunction]:
    """Copies of the root and what it calls, with the suffix after their names. Empty if none would differ."""
    if not any(map(is_for_cpu, definitions)):
        return []
    known = {each.signature.name: each for each in definitions if is_for_cpu(each) or not interface_of(each)}
    names = [name for name in [root.name.decode()] if name in known]
    copies = []
    for name in names:
        copies.append(copy := FunctionDef())
        copy.CopyFrom(known[name])
        copy.signature.name += suffix
        for attribute in _CHOICE:
            copy.attr.pop(attribute, None)
        for node in copy.node_def:
            for callee in function_attributes(node) if node.op in CONTROL_FLOW else ():
                if callee.name in known:
                    names += [callee.name] * (callee.name not in names)
                    callee.name += suffix
    if not any(is_for_cpu(known[name]) for name in names):
        return []
    for copy in copies:
        root._bound_context.add_function_def(copy)
    # Each of these takes its function out of the context when it goes.
    return [AtomicFunction(copy.signature.name, root._bound_context, root.function_type) for copy in copies]
