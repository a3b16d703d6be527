"""The XLA back end: has TensorFlow compile and run the rewritten program, until its guesses hold."""

import functools
import re
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.core.framework import graph_pb2
from tensorflow.python.eager import context, record
from tensorflow.python.framework import function_def_to_graph

from . import _core, _library, _xla_values
from ._backend import ArrayFacts, Facts
from ._errors import UnsupportedError
from ._export import Source, dimensions
from ._xla_values import Argument, Result

#: How many shapes of arguments, and how many sets of guesses for each, keep their programs.
_MOST_KEPT = 64
#: The only exceptions whose kind survives tf.py_function.
_PYTHON_ERRORS = {
    tf.errors.InvalidArgumentError: ValueError,
    tf.errors.ResourceExhaustedError: MemoryError,
    tf.errors.UnimplementedError: NotImplementedError,
    UnsupportedError: NotImplementedError,
}

T = TypeVar("T")


def _cached(cache: dict[Any, T], key: Any, make: Callable[[], T]) -> T:
    """Forgets the entry that has gone unused the longest."""
    value = cache[key] = cache.pop(key) if key in cache else make()
    if len(cache) > _MOST_KEPT:
        del cache[next(iter(cache))]
    return value


@functools.lru_cache(maxsize=1024)
def _infer_shapes(graph: bytes, shapes: tuple[tuple[int, ...], ...]) -> list[list[int] | None]:
    (function,) = graph_pb2.GraphDef.FromString(graph).library.function
    try:
        traced = function_def_to_graph.function_def_to_graph(
            function, input_shapes=list(map(tf.TensorShape, shapes))
        )
    except ValueError:
        return []
    return [dimensions(output.shape) for output in traced.outputs]


def _oracle(graph: bytes, shapes: list[list[int]]) -> list[list[int] | None]:
    return _infer_shapes(graph, tuple(map(tuple, shapes)))


def _remove_functions(names: list[str]) -> None:
    for name in names:
        context.remove_function(name)


def _runs_on_cpu() -> bool:
    """Outside a device scope, TensorFlow prefers any other device that it has, wherever the arguments are."""
    current = context.context()
    if kind := current.device_spec.device_type:
        return kind == "CPU"
    return all(device.device_type == "CPU" for device in current.list_logical_devices())


class _Plan:
    """The program for one set of guesses, as a function of TensorFlow's runtime."""

    def __init__(self, rewriter: _core.XlaRewriter, search: _core.XlaSearch, whole_loops: bool) -> None:
        self.whole_loops = whole_loops
        self.name = f"__tensorspool_xla_{uuid.uuid4().hex}"
        self.rewritten = rewriter.plan(search, self.name, whole_loops)
        self.results = [Result(*result) for result in self.rewritten.results]
        self.output_count = 1 + sum(result.outputs for result in self.results)
        functions = graph_pb2.GraphDef.FromString(self.rewritten.graph).library.function
        for function in functions:
            context.context().add_function_def(function)
        weakref.finalize(
            self, _remove_functions, [function.signature.name for function in functions]
        ).atexit = False


class _Specialization:
    """The programs for arguments of one set of shapes, on a CPU or off it."""

    def __init__(self, rewriter: _core.XlaRewriter, capacity: int | None, whole_loops: bool) -> None:
        self._rewriter = rewriter
        self._plans: dict[tuple[str, bool], _Plan] = {}
        #: Whether to ask XLA for one kernel per loop. That ends when it first declines.
        self.whole_loops = whole_loops
        search = _core.XlaSearch(capacity)
        #: What last led to a result, and where the next call starts.
        self.latest = search, self.plan(search)

    def plan(self, search: _core.XlaSearch) -> _Plan:
        whole = self.whole_loops
        return _cached(self._plans, (search.key(), whole), lambda: _Plan(self._rewriter, search, whole))


class Executable:
    def __init__(self, source: Source) -> None:
        started = time.perf_counter()
        _library.follow_tensorflow()
        self._source = source
        self._program = _core.XlaSource(source.graph, source.ops, source.interface())
        self._specializations: dict[tuple[tuple[Argument, ...], str, bool], _Specialization] = {}
        self._lock = threading.RLock()
        #: How often XLA has run the program, reruns included.
        self.runs = 0
        arrays = [ArrayFacts(*array, "buffer", None, []) for array in self._program.lists()]
        self.facts = Facts([], arrays, [], time.perf_counter() - started, False)

    def run(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        arguments, tensors = _xla_values.flatten(inputs, self._source.feeds)
        key = arguments, tokens, _runs_on_cpu()
        special = self._rewriting(_cached, self._specializations, key, lambda: self._specialize(*key))
        search, plan = special.latest
        seed: list[tf.Tensor] = []
        first = search
        while True:
            if plan.rewritten.draws and not seed:
                seed = [tf.random.uniform([2], tf.int32.min, tf.int32.max, tf.int32)]
            try:
                outputs = self._execute(plan, tensors + seed if plan.rewritten.draws else tensors)
            except UnsupportedError:
                if not plan.whole_loops:
                    raise
                special.whole_loops = False
                plan = self._rewriting(special.plan, search)
                continue
            header = outputs[0]._numpy().tolist()
            if header[0] == 0:
                special.latest = search, plan
                return _xla_values.unflatten(plan.results, outputs, header, inputs)
            search = search.restarted() if search is first else search
            if plan.rewritten.is_error(header[0]):
                search.learn(plan.rewritten, header[0])  # Raises the program's own error.
            self._rewriting(search.learn, plan.rewritten, header[0])
            plan = self._rewriting(special.plan, search)

    def emit(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        """A rerun needs the compiler, so a graph calls back into Python."""

        def call(*tensors: tf.Tensor) -> list[tf.Tensor]:
            try:
                with record.stop_recording():
                    return self.run(list(tensors), tokens)
            except (_core.Error, UnsupportedError) as error:
                shown = self._source.places.translate(error) if isinstance(error, _core.Error) else error
                raise _PYTHON_ERRORS.get(type(shown), RuntimeError)(str(shown)) from None

        specs = self._source.fetch_specs
        outputs = tf.py_function(call, inputs, [spec.dtype for spec in specs])
        if not specs:
            return []
        for output, spec in zip(outputs, specs, strict=True):
            output.set_shape(spec.shape)
        return outputs

    def _specialize(self, arguments: tuple[Argument, ...], tokens: str, on_cpu: bool) -> _Specialization:
        rewriter = _core.XlaRewriter(self._program, arguments, [token == "1" for token in tokens], _oracle)
        return _Specialization(rewriter, self._source.options.get("capacity"), whole_loops=on_cpu)

    def _rewriting(self, work: Callable[..., T], *args: Any) -> T:
        """Does work in which Unimplemented is a limit of this back end."""
        try:
            with self._lock:
                return work(*args)
        except _core.Error as error:
            code, reason, origins = error.args
            if code == tf.errors.UNIMPLEMENTED:
                raise self._refusal(reason, origins) from None
            raise

    def _execute(self, plan: _Plan, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        self.runs += 1
        try:
            return context.context().call_function(plan.name.encode(), tensors, plan.output_count)
        except (
            tf.errors.InvalidArgumentError,
            tf.errors.UnimplementedError,
            tf.errors.NotFoundError,
            tf.errors.InternalError,
            tf.errors.FailedPreconditionError,
            tf.errors.UnknownError,
        ) as error:
            # The program itself never raises, so this is XLA failing to compile it.
            nodes = re.findall(r"node n\d+/(\w+)/([^/]*)/-/([\w./-]*)", error.message)
            origins = [(op, node, function) for op, function, node in nodes[:1]]
            raise self._refusal(error.message.partition("\n")[0], origins) from error

    def _refusal(self, reason: str, origins: list[tuple[str, str, str]]) -> UnsupportedError:
        listing = self._source.places.listing(origins)
        return UnsupportedError(
            f"XLA cannot run an op of {self._source.name}, because {reason}:{listing}\n"
            'Move that out of the function, or use backend="native".'
        )
