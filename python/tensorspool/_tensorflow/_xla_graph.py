"""The rewritten program inside a graph, as TensorFlow's own ops.

That takes static shapes, and results that are tensors. A graph cannot ask the compiler for more room, so it
holds the program at a few capacities, of which XLA compiles those that a run reaches. After them comes the
plain trace.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import function_pb2
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import func_graph, ops
from tensorflow.python.ops import control_flow_util
from tensorflow.python.saved_model import save_context

from .. import _core, _exported
from .._errors import UnsupportedError
from .._settings import Settings
from . import _embedding, _xla
from ._export import Source
from ._places import Place
from ._xla_plans import Argument, ArgumentKind, CheckKind, Plan, Result, ResultKind

_FIRST_CAPACITY, _GROWTH, _CAPACITIES = 64, 16, 3


class Obstacle(Exception):
    """Says why the program cannot stand in a graph by itself."""


class _Standalone(_embedding.Embedded):
    """The runtime gets `body`, and a saved model gets `portable()`, or without that the trace.

    What walks the graph in Python, as vectorization does, sees `opaque`, which is one op.
    """

    def __init__(
        self,
        body: _embedding.Embedded,
        opaque: _embedding.Embedded,
        portable: Callable[[], _embedding.Embedded] | None,
    ) -> None:
        super().__init__(body, body.plain, body.source, body.gradient, body.give_up)
        self._cached_graph, self._parts, self._portable = opaque._cached_graph, (body, opaque), portable

    @property
    def children(self) -> list[atomic_function.AtomicFunction]:
        if not save_context.in_save_context():
            return self._children
        return (self._portable() if self._portable else self.plain).children

    @property
    def graph(self) -> func_graph.FuncGraph:
        """Saving copies the shapes in this graph to the nodes of the definition that have the same names."""
        if save_context.in_save_context() and self._portable:
            return self._portable()._cached_graph
        return super().graph

    @property
    def cached_definition(self) -> function_pb2.FunctionDef:
        if not (save_context.in_save_context() and self._portable):
            return super().cached_definition
        definition = self._portable().definition
        definition.signature.name = self.name
        return definition


class Callee(Protocol):
    """What a graph's call needs of the function that it calls."""

    plain: atomic_function.AtomicFunction
    settings: Settings
    gradient: Callable[[], Any]

    @property
    def source(self) -> Source: ...
    def executable(self) -> Any: ...
    def _is_left_to_tensorflow(self, obstacle: str | None) -> bool: ...


class Calls:
    """The functions that graphs of each kind call for one trace."""

    def __init__(self) -> None:
        self._made: dict[str, atomic_function.AtomicFunction | None] = {}
        #: Why the last one could not be made.
        self.obstacle = ""

    def for_default_graph(self, program: Callee) -> atomic_function.AtomicFunction | None:
        if control_flow_util.GraphOrParentsInXlaContext(ops.get_default_graph()):
            kind = "inlined"
        elif program.settings.backend != "xla" or not ops.executing_eagerly_outside_functions():
            return None
        else:
            kind = (
                "saved" if save_context.in_save_context() else "cpu" if _xla.runs_on_cpu() else "accelerator"
            )
        if kind not in self._made:
            try:
                maker = _Maker(program)
                self._made[kind] = maker.inlined() if kind == "inlined" else maker.standalone()
            except Obstacle as error:
                self._made[kind], self.obstacle = None, str(error)
        return self._made[kind]


class _Maker:
    """Each method makes the function that a graph calls, or raises an `Obstacle`."""

    def __init__(self, program: Callee) -> None:
        self._plain, self._source = program.plain, program.source
        self._embed = functools.partial(
            _embedding.embed,
            program.plain,
            program.source,
            gradient=program.gradient,
            give_up=program._is_left_to_tensorflow,
        )
        try:
            self._executable: Any = (
                program.executable() if program.settings.backend == "xla" else _xla.Executable(program.source)
            )
        except _core.Error as error:
            raise Obstacle(error.args[1]) from None

    def inlined(self) -> atomic_function.AtomicFunction:
        """For a graph that XLA compiles, where nothing can report a failure."""
        plan = self._plans(whole_loops=False, capacities=1, first=0)[0]
        for check in plan.checks[:1]:
            what = {CheckKind.BOUND: "outgrow its buffer", CheckKind.PIN: "change its shape"}.get(
                CheckKind(check.kind), "fail"
            )
            place = self._source.places.listing([check.origin])
            raise Obstacle(f"XLA could not report it if this op were to {what}:{place}")
        if any(result.numbers for result in plan.results if result.kind != ResultKind.INCREMENT):
            raise Obstacle("the shape of a result depends on values")
        if plan.streams:
            raise Obstacle("XLA would ignore the seeds of its random ops")
        # XLA has the variables to itself, and has no use for a list of the places that changed.
        body = self._embed(emit=functools.partial(self._emit, [plan], patches=False))
        return _Standalone(body, body, lambda: body)

    def standalone(self) -> atomic_function.AtomicFunction:
        tokens = "0" * len(self._source.fetches)
        opaque = self._embed(emit=functools.partial(self._executable.emit, tokens=tokens))
        # A loaded model gets its gradients from the ops that it holds, and the rewritten ones have none.
        portable = None if any(map(_may_have_gradient, self._plain.graph.outputs)) else lambda: self._portable
        if not save_context.in_save_context():
            plans = self._checked(self._plans(_xla.runs_on_cpu(), _CAPACITIES))
            return _Standalone(self._embed(emit=functools.partial(self._emit, plans)), opaque, portable)
        if portable is None:
            raise Obstacle("it must have a gradient after it is loaded")
        return _Standalone(portable(), opaque, portable)

    @functools.cached_property
    def _portable(self) -> _embedding.Embedded:
        plans = self._checked(self._plans(whole_loops=False, capacities=1))
        return self._embed(emit=lambda inputs: list(map(tf.stop_gradient, self._emit(plans, inputs))))

    @functools.cached_property
    def _arguments(self) -> tuple[Argument, ...]:
        arguments = []
        for feed in self._source.feeds:
            dtype, shape = (feed["variable"] or feed["type"]).values()
            if dtype == tf.variant.as_datatype_enum:
                raise Obstacle("it takes an array, or what a gradient has kept")
            if not _is_numeric(tf.as_dtype(dtype)):
                arguments.append(Argument(ArgumentKind.FOREIGN))
            elif shape is None or -1 in shape:
                raise Obstacle("the shape of an argument is not known")
            else:
                kind = ArgumentKind.VARIABLE if feed["variable"] else ArgumentKind.TENSOR
                arguments.append(Argument(kind, dtype, tuple(shape)))
        return tuple(arguments)

    def _plans(self, whole_loops: bool, capacities: int, first: int = _FIRST_CAPACITY) -> list[Plan]:
        executable = self._executable
        if not all(_is_numeric(spec.dtype) for spec in self._source.fetch_specs):
            raise Obstacle("it returns an array, or keeps one for a gradient")
        try:
            with executable.wording_refusals():
                special = executable.function.specialization(self._arguments, whole_loops)
                least = 0 if "capacity" in self._source.options else first
                plans = [Plan(special.roomier(least) or special.latest())]
                while plans[-1].bounds and len(plans) < capacities:
                    if not (larger := special.roomier(_GROWTH * max(plans[-1].bounds))):
                        break
                    plans.append(Plan(larger))
        except UnsupportedError as error:
            raise Obstacle(str(error)) from None
        except _core.Error as error:
            raise Obstacle(error.args[1]) from None
        changed = [result.argument for result in plans[0].results if result.kind >= ResultKind.INCREMENT]
        given = range(len(self._plain.function_type.flat_inputs))
        for index in changed:
            alike = [other for other, each in enumerate(self._arguments) if each == self._arguments[index]]
            if len(alike) > 1 and any(other in given for other in alike):
                raise Obstacle("two of its variables may be the same one")
        return plans

    def _checked(self, plans: list[Plan]) -> list[Plan]:
        """Has XLA find fault now, while there is another way to make the call."""
        plan, executable = plans[0], self._executable
        if any(each.has_pins for each in plans):
            raise Obstacle("an op needs a size that depends on values")
        if plan.draws and plan.bounds:
            raise Obstacle("the plain trace would draw again after an overflow, which favours short results")
        if executable.function.uses_generator:
            raise Obstacle("calls must take turns with a tf.random.Generator")
        specs = [tf.TensorSpec(each.shape, each.dtype) for each in self._arguments if each.shape is not None]
        try:
            with executable.wording_refusals():
                plan.lowered(specs, "optimized_hlo" if plan.has_kernels else "hlo")
        except UnsupportedError as error:
            if not plan.has_kernels:
                raise Obstacle(str(error)) from None
            return self._checked(self._plans(whole_loops=False, capacities=len(plans)))
        return plans

    def _emit(self, plans: Sequence[Plan], inputs: list[tf.Tensor], patches: bool = True) -> list[tf.Tensor]:
        tensors = [
            tf.raw_ops.ReadVariableOp(resource=tensor, dtype=argument.dtype)
            if argument.kind == ArgumentKind.VARIABLE
            else tensor
            for tensor, argument in zip(inputs, self._arguments, strict=True)
            if argument.kind != ArgumentKind.FOREIGN
        ]
        if plans[0].draws:
            starts = [_stream_start()] * plans[0].streams if plans[0].streams else []
            tensors.append(tf.stack([tf.random.uniform([], 0, tf.int64.max, tf.int64), *starts]))

        def plain() -> list[tf.Tensor]:
            outputs = self._plain.call_flat(*inputs)
            return [
                output for index, output in enumerate(outputs) if index not in self._source.passed_through
            ]

        def attempt(plan: Plan, *larger: Plan) -> list[tf.Tensor]:
            outputs = _call(plan, tensors)
            header = tf.ensure_shape(outputs[0], [plan.header_size])
            results = [
                result._replace(kind=ResultKind.VARIABLE)
                if result.kind == ResultKind.PATCH and not patches
                else result
                for result in plan.results
            ]

            def finish(variables_only: bool = False) -> list[tf.Tensor]:
                numbers = tf.unstack(tf.cast(header, tf.int32))
                return _finish(results, outputs, numbers, inputs, variables_only)

            def store() -> bool:
                finish(variables_only=True)
                return False

            def fail() -> list[tf.Tensor]:
                message = self._message_of_error(plan, header[0])
                goes_on = tf.equal(message, "")
                if any(result.kind >= ResultKind.INCREMENT for result in results):
                    goes_on = tf.cond(goes_on, lambda: True, store)
                with tf.control_dependencies([tf.raw_ops.Assert(condition=goes_on, data=[message])]):
                    has_overflown = tf.identity(header[0] < 0)
                    return tf.cond(has_overflown, lambda: attempt(*larger), plain) if larger else plain()

            if any(result.outputs == 0 for result in plan.results):  # No run gets as far as the results.
                return fail()
            return tf.cond(tf.equal(header[0], 0), finish, fail) if plan.checks else finish()

        return list(attempt(*plans))

    def _message_of_error(self, plan: Plan, status: tf.Tensor) -> tf.Tensor:
        """Empty but for an InvalidArgumentError. A graph can raise no other kind, so the plain trace does."""
        texts = [("", "", "")]
        for check in plan.checks:
            # An assertion would show quotes and line breaks as escapes.
            place = " ".join(
                self._source.places.describe(check.origin, Place.briefly).replace('"', "").split()
            )
            before, gap, after = check.message.partition("{}")
            is_invalid = check.kind == CheckKind.ERROR and check.code == tf.errors.INVALID_ARGUMENT
            texts.append((before, gap, f"{after} ({place})") if is_invalid else texts[0])
        table = tf.constant([[part.encode(errors="replace") for part in text] for text in texts])
        failed, number = _exported.decode_status(status)
        before, gap, after = tf.unstack(tf.gather(table, failed + 1))
        return before + tf.where(tf.equal(gap, ""), "", tf.strings.as_string(number)) + after


def _may_have_gradient(result: tf.Tensor) -> bool:
    while result.op.type == "Identity":
        result = result.op.inputs[0]
    return (result.dtype.is_floating or result.dtype.is_complex) and result.op.type != "StopGradient"


def _is_numeric(dtype: tf.DType) -> bool:
    return dtype not in (tf.string, tf.variant, tf.resource)


def _stream_start() -> tf.Tensor:
    """As with TensorFlow's own seeded ops, each place that calls the function gets the same numbers."""
    return tf.raw_ops.RandomUniformInt(
        shape=tf.constant([], tf.int32), minval=np.int64(0), maxval=np.int64(2**62), seed=1, seed2=1
    )


def _finish(
    results: Sequence[Result],
    outputs: list[tf.Tensor],
    header: list[tf.Tensor],
    inputs: list[tf.Tensor],
    variables_only: bool,
) -> list[tf.Tensor]:
    """`Operands::finish` as ops of a graph, for results that are tensors or variables."""
    values, outputs_left, numbers_left = [], iter(outputs[1:]), iter(header[1:])
    for result in results:
        own = list(itertools.islice(outputs_left, result.outputs))
        numbers = list(itertools.islice(numbers_left, result.numbers))
        if result.kind == ResultKind.INCREMENT:
            for increment in own:
                tf.raw_ops.AssignAddVariableOp(resource=inputs[result.argument], value=increment)
        elif result.kind == ResultKind.PATCH:
            places = tf.where(own[1])
            updates = tf.gather_nd(own[0], places)
            tf.raw_ops.ResourceScatterNdUpdate(ref=inputs[result.argument], indices=places, updates=updates)
        elif result.kind == ResultKind.VARIABLE or not variables_only:
            value = tf.slice(own[0], [0] * len(numbers), numbers) if numbers else own[0]
            if result.kind == ResultKind.TENSOR:
                values.append(value)
            else:
                tf.raw_ops.AssignVariableOp(resource=inputs[result.argument], value=value)
    return values


def _call(plan: Plan, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    function = plan.function()
    ops.get_default_graph()._add_function_recursive(function)
    definition = function.cached_definition
    types = [output.type for output in definition.signature.output_arg]
    call = atomic_function.partitioned_call_op(
        plan.name, tensors, False, types, xla_compile_attr=definition.attr["_XlaMustCompile"]
    )
    return list(call.outputs)
