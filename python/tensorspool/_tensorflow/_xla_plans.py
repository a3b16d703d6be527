"""The programs that the XLA back end makes of one trace: one for each set of shapes and of guesses."""

import enum
import functools
import hashlib
import json
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import tensorflow as tf
from tensorflow.core.framework import function_pb2, graph_pb2
from tensorflow.core.function.polymorphism.function_type import FunctionType
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import func_graph

from .. import _core
from ._places import Origin
from ._xla_values import Argument, Result

#: How many shapes of arguments, and how many sets of guesses for each, keep their programs.
_MOST_KEPT = 64

T = TypeVar("T")
Site = tuple[int, int]


class CheckKind(enum.IntEnum):
    ERROR, REFUSAL, BOUND, PIN = range(4)


class Check(NamedTuple):
    kind: int
    code: int
    #: `{}` stands for the number that the run reports.
    message: str
    origin: Origin
    site: Site


def cached(cache: dict[Any, T], key: Any, make: Callable[[], T]) -> T:
    """Forgets the entry that has gone unused the longest."""
    value = cache[key] = cache.pop(key) if key in cache else make()
    if len(cache) > _MOST_KEPT:
        del cache[next(iter(cache))]
    return value


class _Registered(AtomicFunction):
    """Keeps a function in TensorFlow's runtime for as long as a plan or a graph refers to it."""

    def __init__(self, definition: function_pb2.FunctionDef, children: Sequence[AtomicFunction] = ()) -> None:
        context.context().add_function_def(definition)
        super().__init__(definition.signature.name, context.context(), FunctionType([]), list(children))

    @functools.cached_property
    def graph(self) -> func_graph.FuncGraph:
        """Empty, as nothing in Python needs to look inside."""
        return func_graph.FuncGraph(self.name.decode())


class Plan:
    """The program for one set of guesses, as a function of TensorFlow's runtime."""

    def __init__(self, rewriter: _core.XlaRewriter, search: _core.XlaSearch, whole_loops: bool) -> None:
        self.whole_loops = whole_loops
        self.name = f"__tensorspool_xla_{uuid.uuid4().hex}"
        self.rewritten = rewritten = rewriter.plan(search, self.name, whole_loops)
        self.results = [Result(*result) for result in rewritten.results]
        self.output_count = 1 + sum(result.outputs for result in self.results)
        self.draws, self.streams = rewritten.draws, rewritten.streams
        self.checks = [
            Check(kind, code, text.decode(errors="replace"), origin, site)
            for kind, code, text, origin, site in rewritten.checks
        ]
        self.bounds = {
            site: guess or 0 for kind, site, guess in rewritten.questions if kind == CheckKind.BOUND
        }
        self.has_pins = len(self.bounds) < len(rewritten.questions)
        self.has_kernels = whole_loops and b"XlaCallModule" in rewritten.graph
        self.has_run = False
        self.header_size = (
            1 + sum(result.numbers for result in self.results) + len(rewritten.questions) + len(self.streams)
        )
        library = graph_pb2.GraphDef.FromString(rewritten.graph).library
        definitions = {function.signature.name: function for function in library.function}
        main = definitions.pop(self.name)
        main.attr["_noinline"].b = True
        self.function = _Registered(main, list(map(_Registered, definitions.values())))

    def failed_check(self, status: int) -> Check:
        return self.checks[(abs(status) >> 32) - 1]

    def lowered(self, inputs: Sequence[tf.Tensor | tf.TensorSpec], stage: str) -> bytes:
        """What XLA makes of it for this machine's CPU, up to that stage."""
        specs = [tf.TensorSpec(each.shape, each.dtype) for each in inputs]
        device = tf.config.list_logical_devices("CPU")[0].name
        return context.context().get_compiler_ir(device, None, self.name, specs, [], stage)


class Specialization:
    """The programs for arguments of one set of shapes, on a CPU or off it."""

    def __init__(
        self,
        program: _core.XlaSource,
        arguments: Sequence[Argument],
        tokens: str,
        capacity: int | None,
        whole_loops: bool,
    ) -> None:
        self._rewriter = _core.XlaRewriter(program, arguments, [token == "1" for token in tokens])
        self._capacity = capacity
        self._plans: dict[tuple[str, bool], Plan] = {}
        #: Whether to ask XLA for one kernel per loop. That ends when it first declines.
        self.whole_loops = whole_loops
        #: What last led to a result, and where the next call starts.
        self.latest: tuple[_core.XlaSearch, Plan]

    def start(self, recalls: bool) -> "Specialization":
        """`recalls` takes up the capacities that an earlier process has learnt."""
        search = _core.XlaSearch(self._capacity)
        if recalls and (note := _core.find_note(self._subject)):
            search = search.with_bounds({(op, question): bound for op, question, bound in json.loads(note)})
        self.latest = search, self.plan(search)
        return self

    def plan(self, search: _core.XlaSearch) -> Plan:
        whole = self.whole_loops
        return cached(self._plans, (search.key(), whole), lambda: Plan(self._rewriter, search, whole))

    def remember(self, search: _core.XlaSearch) -> None:
        if bounds := search.bounds:
            _core.keep_note(self._subject, json.dumps([[*site, bound] for site, bound in bounds.items()]))

    @functools.cached_property
    def _subject(self) -> str:
        digest = hashlib.sha256(self._rewriter.identity().encode()).hexdigest()
        return f"xla capacities 1 {self._capacity} {digest}"
