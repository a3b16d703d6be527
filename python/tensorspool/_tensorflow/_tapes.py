"""Tells the compiler what a function must keep for its gradient, and how much it may."""

import warnings
import weakref

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction

from .. import _core
from .._settings import Settings
from . import _tracing
from ._export import Source, export

_WHOLE = -1
_LIMIT = "gradient_memory"

#: For a trace of ours, the least limit of the compiled functions that it calls, which become part of it.
_callee_limits: weakref.WeakKeyDictionary[tf.Graph, int] = weakref.WeakKeyDictionary()


def demands(
    forward: AtomicFunction, result_count: int, backward: ConcreteFunction, settings: Settings
) -> dict[int, int]:
    """How deep `backward` looks into each list that is kept for it, by the list's `id` in the trace."""
    outputs = forward.graph.outputs
    kept = {id(output) for output in outputs[result_count:] if output.dtype == tf.variant}
    kept -= {id(output) for output in outputs[:result_count]}
    if not kept or settings.backend != "native":
        return {}
    source = export(backward._inference_function, {}, {})
    try:
        found = _core.argument_demands(source.graph, source.ops, source.interface())
    except _core.Error as error:
        raise source.places.translate_refusal(error) from None
    by_input = dict(zip(map(id, backward.graph.inputs), found, strict=False))
    return {
        id(outer): by_input.get(id(inner), _WHOLE)
        for outer, inner in backward.graph.captures
        if id(outer) in kept
    }


def with_demands(source: Source, trace: tf.Graph, by_output: dict[int, int]) -> Source:
    if not by_output:
        return source
    fetched = [output for index, output in enumerate(trace.outputs) if index not in source.passed_through]
    return source.with_options(result_demands=[by_output.get(id(output), _WHOLE) for output in fetched])


def _limit_of(trace: tf.Graph, settings: Settings) -> int | None:
    return settings.compiler_options.get(_LIMIT) or _callee_limits.get(trace)


def pass_limit_to_caller(trace: tf.Graph, settings: Settings) -> None:
    limit, caller = _limit_of(trace, settings), _tracing.enclosing_trace()
    if limit and caller is not None:
        _callee_limits[caller] = min(limit, _callee_limits.get(caller, limit))


def with_limit(source: Source, trace: tf.Graph, settings: Settings, converts_tapes: bool) -> Source:
    limit = _limit_of(trace, settings)
    if not limit:
        return source
    if settings.backend != "native":
        raise ValueError(f'{source.name} calls a function with gradient_memory, which backend="xla" lacks.')
    if converts_tapes and settings.is_news(_LIMIT):
        warnings.warn(
            f"{source.name} keeps the values of every iteration in spite of gradient_memory, because a "
            "persistent tape, nested tapes or a forward accumulator may take a second derivative of it. "
            "Use one tf.GradientTape that is not persistent, "
            "or move the tapes into the function.",
            stacklevel=2,
        )
    return source.with_options(gradient_memory=0 if converts_tapes else limit)
