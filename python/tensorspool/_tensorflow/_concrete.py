"""Concrete functions that run compiled code, and whose gradients do.

TensorFlow derives a forward and a backward function from a trace when a gradient is first wanted. Here each
is swapped for a compiled one. The backward function is a concrete function again, so any order works.
"""

import threading
import weakref
from typing import Any

from tensorflow.python.eager.polymorphic_function import concrete_function as tf_concrete
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from .._settings import Settings
from . import _arrays, _tapes, _tracing
from ._program import Program

#: Deriving a gradient changes the trace, and those of the functions that it calls.
_deriving = threading.RLock()


def compile_in_place(function: tf_concrete.ConcreteFunction, settings: Settings) -> None:
    """TensorFlow makes concrete functions deep inside its own code, and keeps the objects that it made."""
    plain = function._inference_function
    arrays = _arrays.positions_of_arrays(plain.function_type.output) if settings.backend == "native" else ()
    program = Program(plain, settings, eager_tokens=arrays)
    gradients = _GraphGradients(program, function._garbage_collector)
    program.gradient = weakref.WeakMethod(gradients._rewrite_forward_and_call_backward)
    function.__class__ = ConcreteFunction
    function._inference_function = program
    function._delayed_rewrite_functions = gradients


def _compile_pair(
    forward: AtomicFunction,
    backward: tf_concrete.ConcreteFunction,
    settings: Settings,
    result_count: int,
    first_order: bool,
) -> Program:
    """Compiles `backward` in place, and returns the forward program."""
    # What follows the results is kept for the backward function alone, unless a second derivative adds to it.
    kept = range(result_count, len(forward.function_type.flat_outputs)) if first_order else ()
    program = Program(forward, settings, eager_tokens=kept, graph_tokens=kept)
    program.demands = _tapes.demands(forward, result_count, backward, settings)
    program.converts_tapes = not first_order and bool(program.demands)
    compile_in_place(backward, settings)
    backward._inference_function.forward = program
    return program


class _GraphGradients(tf_concrete._DelayedRewriteGradientFunctions):
    """The gradient of a call in a graph, which turns that call into one of the forward function."""

    def _construct_forward_backward(self, num_doutputs: int) -> tuple[Program, tf_concrete.ConcreteFunction]:
        settings = self._inference_function.settings
        with _deriving, _tracing.differentiating():
            forward, backward = super()._construct_forward_backward(num_doutputs)
        first_order = num_doutputs == self._num_inference_outputs
        return _compile_pair(forward, backward, settings, num_doutputs, first_order), backward

    def forward_backward(
        self, num_doutputs: int | None = None
    ) -> tuple[AtomicFunction, tf_concrete.ConcreteFunction]:
        forward, backward = super().forward_backward(num_doutputs)
        return forward.in_graph() if backward.outputs else forward.plain, backward


class ConcreteFunction(tf_concrete.ConcreteFunction):
    _inference_function: Program

    def _call_impl(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return super()._call_impl(*_arrays.pack((args, kwargs), self._inference_function.settings))

    def _select_forward_and_backward_functions(self, *args: Any) -> tf_concrete._ForwardBackwardCall:
        with _deriving:
            call = super()._select_forward_and_backward_functions(*args)
            taped = call._functions
            if isinstance(taped, tf_concrete._TapeGradientFunctions) and taped._forward is None:
                self._derive(taped, call)
        return call

    def _derive(
        self, taped: tf_concrete._TapeGradientFunctions, call: tf_concrete._ForwardBackwardCall
    ) -> None:
        settings = self._inference_function.settings
        first_order = (
            isinstance(taped, tf_concrete._FirstOrderTapeGradientFunctions) and not call._input_tangents
        )
        if first_order:  # TensorFlow would count what earlier gradients have added to the trace's outputs.
            taped._num_inference_outputs = len(self.function_type.flat_outputs)
        with _tracing.differentiating():
            forward, _ = call.forward()
        taped._forward = _compile_pair(
            forward, taped._backward, settings, taped._num_inference_outputs, first_order
        )
