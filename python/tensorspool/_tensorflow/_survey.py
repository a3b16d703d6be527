"""What can be told of a traced function from its ops, without compiling it."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2, function_pb2, node_def_pb2
from tensorflow.python.framework import op_def_registry

#: The compiler inlines the functions that these name.
CONTROL_FLOW = frozenset(
    {"PartitionedCall", "StatefulPartitionedCall"}
    | {prefix + op for prefix in ("", "Stateless") for op in ("While", "If", "Case")}
)
_LOOPS = frozenset({"While", "StatelessWhile", "ReduceDataset", "ScanDataset", "TakeWhileDataset"})
#: Stateful, but running them twice does no harm.
_READERS = CONTROL_FLOW | {"Assert", "Empty", "ReadVariableOp", "ResourceGather", "ResourceGatherNd"}
#: These count on other ops running at the same time, where compiled code runs one after another.
_CONCURRENT = re.compile("Collective|Nccl|Queue|Barrier|Stage|Unstage|Mutex|Send|Recv|Rpc|Remote|TPU|Horovod")
_RANDOM = re.compile("Random|Rng|Multinomial|TruncatedNormal|Shuffle")


class _Op(NamedTuple):
    function_attributes: tuple[str, ...] = ()
    is_stateful: bool = False
    has_seeds: bool = False
    #: Its kernel owns something that outlives a call.
    keeps_resource: bool = False


@functools.lru_cache(4096)
def _describe(op: str) -> _Op:
    if (definition := op_def_registry.get(op)) is None:
        return _Op()
    names = {attribute.name for attribute in definition.attr}
    return _Op(
        tuple(attribute.name for attribute in definition.attr if "func" in attribute.type),
        definition.is_stateful,
        definition.is_stateful and "seed" in names,
        definition.is_stateful and "shared_name" in names,
    )


def function_attributes(node: node_def_pb2.NodeDef) -> Iterator[attr_value_pb2.NameAttrList]:
    for name in _describe(node.op).function_attributes:
        if name in node.attr:
            value = node.attr[name]
            yield from [value.func] if value.HasField("func") else value.list.func


def _text(function: function_pb2.FunctionDef, attribute: str) -> bytes:
    return function.attr[attribute].s if attribute in function.attr else b""


def interface_of(function: function_pb2.FunctionDef) -> bytes:
    """A call may go to any function with the same one."""
    return _text(function, "api_implements")


def callees(node: node_def_pb2.NodeDef, functions: Mapping[str, function_pb2.FunctionDef]) -> list[str]:
    """The functions that the node names, and those that may stand in for them on a CPU."""
    named = [node.op, *(attribute.name for attribute in function_attributes(node))]
    names = [name for name in named if name in functions]
    if interfaces := {interface_of(functions[name]) for name in names} - {b""}:
        names += [
            name
            for name, function in functions.items()
            if interface_of(function) in interfaces and _text(function, "api_preferred_device") == b"CPU"
        ]
    return names


@dataclasses.dataclass
class Survey:
    op_count: int = 0
    ops_in_loops: int = 0
    #: Apart from drawing random numbers.
    has_effects: bool = False
    has_effects_in_loops: bool = False
    #: The kinds of op that draw from a generator of their own, with a seed.
    seeded_ops: set[str] = dataclasses.field(default_factory=set)
    draws: bool = False
    asks_for_xla: bool = False
    #: Why only TensorFlow can run it.
    obstacle: str | None = None

    @property
    def is_repeatable(self) -> bool:
        """Whether a call can be dropped midway and made again."""
        return not self.has_effects and not self.seeded_ops


def survey(root: Any) -> Survey:
    """`root` is an AtomicFunction."""
    try:
        return _survey(root)
    except tf.errors.NotFoundError:  # Freezing a graph, for one, takes functions out of TensorFlow's library.
        return Survey(obstacle="TensorFlow no longer has the definition of a function that it calls")


def _survey(root: Any) -> Survey:
    functions, pending = {}, [root]
    while pending:
        function = pending.pop()
        if (name := tf.compat.as_str(function.name)) not in functions:
            functions[name] = getattr(function, "plain", function)
            for each in function, functions[name]:  # A `Defun` has no `children`.
                pending.extend(each.children if hasattr(each, "children") else each._sub_functions.values())
    definitions = {name: function.cached_definition for name, function in functions.items()}
    found = Survey(asks_for_xla=any(map(_asks_for_xla, definitions.values())))
    visits = [(root.name.decode(), False)]
    seen = set(visits)
    for name, is_in_loop in visits:
        nodes = definitions[name].node_def
        found.op_count += len(nodes)
        found.ops_in_loops += len(nodes) * is_in_loop
        for node in nodes:
            _note(node, is_in_loop, found)
            if (op := node.op) in CONTROL_FLOW or op in _LOOPS or op in functions:
                news = {(callee, is_in_loop or op in _LOOPS) for callee in callees(node, definitions)} - seen
                seen |= news
                visits.extend(news)
    return found


def _asks_for_xla(function: function_pb2.FunctionDef) -> bool:
    return "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b


def _note(node: node_def_pb2.NodeDef, is_in_loop: bool, found: Survey) -> None:
    name = node.op
    op = _describe(name)
    if op.has_seeds and any(seed in node.attr and node.attr[seed].i for seed in ("seed", "seed2")):
        found.seeded_ops.add(name)
    elif op.is_stateful and not op.has_seeds and name not in _READERS:
        found.has_effects = True
        found.has_effects_in_loops |= is_in_loop or name in _LOOPS
    found.draws |= _is_random(name)
    if op.keeps_resource:
        found.obstacle = f"its {name} op keeps a resource from call to call"
    elif op.is_stateful and _CONCURRENT.search(name):
        found.obstacle = f"its {name} op works together with other threads or devices"
    elif node.device and not is_local_cpu(node.device):
        found.obstacle = f"it places ops on {node.device}"


@functools.lru_cache(4096)
def _is_random(op: str) -> bool:
    return _RANDOM.search(op) is not None


@functools.lru_cache(256)
def is_local_cpu(device: str) -> bool:
    spec = tf.DeviceSpec.from_string(device)
    return spec.device_type in (None, "CPU") and spec.job in (None, "localhost")
