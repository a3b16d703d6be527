"""The XLA back end: has TensorFlow compile and run the rewritten program, until its guesses hold."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, record

from .. import _core
from .._backend import ArrayFacts, Facts
from .._errors import UnsupportedError
from . import _library, _xla_values
from ._export import Source
from ._xla_buckets import Buckets
from ._xla_plans import CheckKind, Plan, Specialization, cached
from ._xla_values import Argument

#: The only exceptions whose kind survives tf.py_function.
_PYTHON_ERRORS = {
    tf.errors.InvalidArgumentError: ValueError,
    tf.errors.ResourceExhaustedError: MemoryError,
    tf.errors.UnimplementedError: NotImplementedError,
    UnsupportedError: NotImplementedError,
}

T = TypeVar("T")

#: A call reads a tf.random.Generator at its start and stores it at its end. Two at once would draw the same.
_generators = threading.RLock()


def runs_on_cpu() -> bool:
    """Outside a device scope, TensorFlow prefers any other device that it has, wherever the arguments are."""
    current = context.context()
    if kind := current.device_spec.device_type:
        return kind == "CPU"
    return all(device.device_type == "CPU" for device in current.list_logical_devices())


def stream_start() -> tf.Tensor:
    """For a call in a graph: where its seeded ops are in their streams.

    As with TensorFlow's own ops, each place that calls the function goes through the same positions.
    """
    return tf.raw_ops.RandomUniformInt(
        shape=tf.constant([], tf.int32), minval=np.int64(0), maxval=np.int64(2**62), seed=1, seed2=1
    )


class Run(NamedTuple):
    search: _core.XlaSearch
    plan: Plan
    outputs: list[tf.Tensor]
    header: list[int]


class _NeedsExactShapes(Exception):
    pass


class Executable:
    def __init__(self, source: Source) -> None:
        started = time.perf_counter()
        _library.follow_tensorflow()
        self.source = source
        self._program = _core.XlaSource(source.graph, source.ops, source.interface())
        self._specializations: dict[tuple[tuple[Argument, ...], str, bool], Specialization] = {}
        self._buckets: Buckets | None = Buckets()
        self._lock = threading.RLock()
        self.uses_generator = b"RngReadAndSkip" in source.ops or b"RngSkip" in source.ops
        #: How far each op with a seed of its own has drawn, since TensorFlow last restarted its own.
        self._positions: dict[str, int] = {}
        self._generation = -1
        self._drawing = threading.RLock()
        #: How often XLA has run the program, reruns included, and how often it has had to compile it.
        self.runs = self.compilations = 0
        arrays = [ArrayFacts(*array, "buffer", None, []) for array in self._program.lists()]
        self.facts = Facts([], arrays, [], time.perf_counter() - started, False)

    def run(self, inputs: list[tf.Tensor], tokens: str, start: int | None = None) -> list[tf.Tensor]:
        with _generators if self.uses_generator else contextlib.nullcontext():
            arguments, tensors = _xla_values.flatten(inputs, self.source.feeds)
            key = arguments, tokens, runs_on_cpu()
            run = None if key in self._specializations else self._run_padded(key, inputs, start)
            run = run or self._draw_and_settle(self.specialization(*key), tensors, start)
            return _xla_values.unflatten(run.plan.results, run.outputs, run.header, inputs)

    def emit(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        """For a call that needs the compiler when it runs, a graph calls back into Python."""

        def call(start: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
            try:
                with record.stop_recording():
                    return self.run(list(tensors), tokens, int(start))
            except (_core.Error, UnsupportedError) as error:
                shown = self.source.places.translate(error) if isinstance(error, _core.Error) else error
                raise _PYTHON_ERRORS.get(type(shown), RuntimeError)(str(shown)) from None

        specs = self.source.fetch_specs
        outputs = tf.py_function(call, [stream_start(), *inputs], [spec.dtype for spec in specs])
        if not specs:
            return []
        for output, spec in zip(outputs, specs, strict=True):
            output.set_shape(spec.shape)
        return outputs

    def specialization(self, arguments: tuple[Argument, ...], tokens: str, on_cpu: bool) -> Specialization:
        key = arguments, tokens, on_cpu
        return self._rewriting(cached, self._specializations, key, lambda: self.specialize(*key))

    def specialize(
        self, arguments: Sequence[Argument], tokens: str, whole_loops: bool, recalls: bool = True
    ) -> Specialization:
        capacity = self.source.options.get("capacity")
        return self._rewriting(
            lambda: Specialization(self._program, arguments, tokens, capacity, whole_loops).start(recalls)
        )

    def plan(self, special: Specialization, search: _core.XlaSearch) -> Plan:
        return self._rewriting(special.plan, search)

    def roomier(self, special: Specialization, search: _core.XlaSearch, least: int) -> Plan | None:
        """The plan in which no guess at a size is below this one. None if a buffer would be too large."""
        try:
            # A larger bound may leave another size without a proof.
            while small := [
                site for site, guess in self.plan(special, search).bounds.items() if guess < least
            ]:
                search = search.with_bounds(dict.fromkeys(small, least))
            return self.plan(special, search)
        except _core.Error as error:
            if error.args[0] != tf.errors.RESOURCE_EXHAUSTED:
                raise
            return None

    def settle(
        self,
        special: Specialization,
        tensors: list[tf.Tensor],
        seeds: Callable[[Plan], list[int]],
        pins: bool = True,
    ) -> Run:
        """Runs the program until no guess fails. Stores nothing, and leaves an error in the header."""
        plan: Plan | None
        first, plan = special.latest
        search = first
        while True:
            try:
                plan = plan or self.plan(special, search)
                if plan.has_pins and not pins:
                    raise _NeedsExactShapes
                outputs = self._execute(
                    plan, [*tensors, tf.constant(seeds(plan), tf.int64)] if plan.draws else tensors
                )
            except (UnsupportedError, _core.Error, tf.errors.ResourceExhaustedError) as error:
                if not search.retreat():
                    if not (plan and plan.whole_loops and isinstance(error, UnsupportedError)):
                        raise
                    special.whole_loops = False
                plan = None
                continue
            header = outputs[0]._numpy().tolist()
            if header[0] >= 0:
                return Run(search, plan, outputs, header)
            search = search.restarted() if search is first else search
            self._rewriting(search.learn, plan.rewritten, header)
            plan = None

    def _run_padded(self, key: tuple[Any, ...], inputs: list[tf.Tensor], start: int | None) -> Run | None:
        """None where the call is better compiled for its exact shapes."""
        with self._lock:
            arguments = self._buckets and self._buckets.widen(key[0])
        if not arguments:
            return None
        try:
            tensors = _xla_values.flatten(inputs, self.source.feeds, arguments)[1]
            return self._draw_and_settle(self.specialization(arguments, *key[1:]), tensors, start, pins=False)
        except (_NeedsExactShapes, UnsupportedError):
            self._buckets = None
        except _core.Error as error:
            if error.args[0] != tf.errors.RESOURCE_EXHAUSTED:
                raise
        return None

    def _draw_and_settle(
        self, special: Specialization, tensors: list[tf.Tensor], start: int | None, pins: bool = True
    ) -> Run:
        first, plan = special.latest
        fresh: list[int] = []

        def seeds(plan: Plan) -> list[int]:
            fresh[:] = fresh or [int.from_bytes(os.urandom(8), signed=True)]
            return fresh + [self._positions.get(name, 0) if start is None else start for name in plan.streams]

        if not plan.streams or start is not None:
            run = self.settle(special, tensors, seeds, pins)
        else:
            with self._drawing:
                if (generation := _core.kernel_generation()) != self._generation:
                    self._generation, self._positions = generation, {}
                run = self.settle(special, tensors, seeds, pins)
                for name, moved in zip(plan.streams, run.header[-len(plan.streams) :], strict=True):
                    self._positions[name] = self._positions.get(name, 0) + moved
        if status := run.header[0]:
            if run.plan.failed_check(status).kind == CheckKind.ERROR:
                run.search.learn(run.plan.rewritten, run.header)  # Raises the program's own error.
            self._rewriting(run.search.learn, run.plan.rewritten, run.header)
        special.latest = run.search, run.plan
        if run.search is not first and run.search.bounds != first.bounds:
            special.remember(run.search)
        return run

    def _rewriting(self, work: Callable[..., T], *args: Any) -> T:
        """Does work in which Unimplemented is a limit of this back end."""
        try:
            with self._lock:
                return work(*args)
        except _core.Error as error:
            code, reason, origins = error.args
            if code == tf.errors.UNIMPLEMENTED:
                raise self.refusal(reason, origins) from None
            raise

    def _execute(self, plan: Plan, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        self.runs += 1
        self.compilations += not plan.has_run
        plan.has_run = True
        return self.compiling(context.context().call_function, plan.name.encode(), tensors, plan.output_count)

    def compiling(self, work: Callable[..., T], *args: Any) -> T:
        """Does work in which XLA compiles a plan."""
        try:
            return work(*args)
        except (
            ValueError,
            tf.errors.InvalidArgumentError,
            tf.errors.UnimplementedError,
            tf.errors.NotFoundError,
            tf.errors.InternalError,
            tf.errors.FailedPreconditionError,
            tf.errors.UnknownError,
        ) as error:
            # The program itself never raises, so this is XLA failing to compile it.
            message = getattr(error, "message", str(error))
            nodes = re.findall(r"node n\d+/(\w+)/([^/]*)/-/([\w./-]*)", message)
            origins = [(op, node, function) for op, function, node in nodes[:1]]
            raise self.refusal(message.partition("\n")[0], origins) from error

    def refusal(self, reason: str, origins: list[tuple[str, str, str]]) -> UnsupportedError:
        listing = self.source.places.listing(origins)
        return UnsupportedError(
            f"XLA cannot run an op of {self.source.name}, because {reason}:{listing}\n"
            'Move that out of the function, or use backend="native".'
        )
