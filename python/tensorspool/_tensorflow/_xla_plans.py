"""A program that the XLA back end has made of a trace, as graphs and exports need it. See Xla/Bufferize.h."""

import enum
import functools
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework import function_pb2, graph_pb2
from tensorflow.core.function.polymorphism.function_type import FunctionType
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import func_graph

from .. import _core
from ._places import Origin


class ArgumentKind(enum.IntEnum):
    TENSOR, VARIABLE, ALIAS, LIST, SEALED, FOREIGN = range(6)


class ResultKind(enum.IntEnum):
    TENSOR, LIST, SEALED, HANDLE, INCREMENT, PATCH, VARIABLE = range(7)


class CheckKind(enum.IntEnum):
    ERROR, REFUSAL, BOUND, PIN = range(4)


class Argument(NamedTuple):
    kind: int
    dtype: int = 0
    shape: tuple[int, ...] | None = None


class Result(NamedTuple):
    kind: int
    dtype: int
    outputs: int
    numbers: int
    argument: int


class Check(NamedTuple):
    kind: int
    code: int
    #: `{}` stands for the number that the run reports.
    message: str
    origin: Origin


class _Registered(AtomicFunction):
    """Keeps a function in TensorFlow's runtime for as long as a graph refers to it."""

    def __init__(self, definition: function_pb2.FunctionDef, children: Sequence[AtomicFunction] = ()) -> None:
        context.context().add_function_def(definition)
        super().__init__(definition.signature.name, context.context(), FunctionType([]), list(children))

    @functools.cached_property
    def graph(self) -> func_graph.FuncGraph:
        """Empty, as nothing in Python needs to look inside."""
        return func_graph.FuncGraph(self.name.decode())


#: The runtime counts how often a function was added, and Python removes each name only once.
_registered: weakref.WeakValueDictionary[str, _Registered] = weakref.WeakValueDictionary()


class Plan:
    def __init__(self, made: _core.XlaPlan) -> None:
        self._made = made
        self.name, self.draws, self.streams = made.name, made.draws, made.streams
        self.results = [Result(*result) for result in made.results]
        self.checks = [Check(*check) for check in made.checks]
        self.questions = [CheckKind(kind) for kind, _ in made.questions]
        self.bounds = [guess for kind, guess in made.questions if kind == CheckKind.BOUND]
        self.has_pins = CheckKind.PIN in self.questions
        self.has_kernels = made.whole_loops and b"XlaCallModule" in made.graph
        numbers = sum(result.numbers for result in self.results)
        self.header_size = 1 + numbers + len(self.questions) + self.streams

    def function(self) -> AtomicFunction:
        if (known := _registered.get(self.name)) is None:
            library = graph_pb2.GraphDef.FromString(self._made.graph).library
            definitions = {function.signature.name: function for function in library.function}
            main = definitions.pop(self.name)
            known = _registered[self.name] = _Registered(main, list(map(_Registered, definitions.values())))
        return known

    def lowered(self, inputs: Sequence[tf.Tensor | tf.TensorSpec], stage: str) -> bytes:
        """What XLA makes of it for this machine's CPU, up to that stage."""
        specs = [tf.TensorSpec(each.shape, each.dtype) for each in inputs]
        specs += [tf.TensorSpec([1 + self.streams], tf.int64)] * self.draws
        device = tf.config.list_logical_devices("CPU")[0].name
        try:
            return context.context().get_compiler_ir(device, None, self.name, specs, [], stage)
        except (ValueError, tf.errors.OpError) as error:
            _core.refuse_for_xla(getattr(error, "message", str(error)))
