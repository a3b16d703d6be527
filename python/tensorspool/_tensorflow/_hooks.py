"""The places in TensorFlow that `enable()` reaches into."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import tensorflow as tf
from tensorflow.python.data.ops import debug_mode, structured_function
from tensorflow.python.eager import cancellation, context, execute, record
from tensorflow.python.eager.cancellation import CancellationManager
from tensorflow.python.eager.polymorphic_function import atomic_function, concrete_function
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import config, ops

from ._survey import is_local_cpu

Tensors = Sequence[tf.Tensor]
EagerTensor = ops.EagerTensor
is_deterministic = config.is_op_determinism_enabled
#: Runs a function in TensorFlow, whatever is installed.
call_plain: Callable[..., Tensors] = AtomicFunction.call_flat
_DatasetFunction = structured_function.StructuredFunctionWrapper


class Adopter(Protocol):
    def call(self, function: AtomicFunction, args: Tensors) -> Tensors:
        """Makes an eager call of a graph function."""

    def for_dataset(self, function: concrete_function.ConcreteFunction) -> concrete_function.ConcreteFunction:
        """What a dataset should call in place of the function."""


def install(adopter: Adopter) -> Callable[[], None]:
    """Returns what undoes it."""
    call, trace = AtomicFunction.call_flat, _DatasetFunction.__init__

    @functools.wraps(call)
    def call_flat(function: AtomicFunction, *args: tf.Tensor) -> Tensors:
        return adopter.call(function, args) if context.executing_eagerly() else call(function, *args)

    @functools.wraps(trace)
    def trace_for_dataset(wrapper: Any, *args: Any, **kwargs: Any) -> None:
        trace(wrapper, *args, **kwargs)
        is_usual = type(wrapper._function) is concrete_function.ConcreteFunction and not debug_mode.DEBUG_MODE
        if is_usual and context.executing_eagerly():
            wrapper._function = adopter.for_dataset(wrapper._function)

    def uninstall() -> None:
        AtomicFunction.call_flat, _DatasetFunction.__init__ = call, trace

    AtomicFunction.call_flat, _DatasetFunction.__init__ = call_flat, trace_for_dataset
    return uninstall


class _Twin(AtomicFunction):
    call_flat = call_plain


def twin_of(function: AtomicFunction) -> AtomicFunction:
    """The same function in another object, which does not keep the first alive and is never adopted."""
    return _Twin(
        function.name,
        function._bound_context,
        function.function_type,
        function.children,
        function.call_options,
        function.graph,
    )


def may_have_run(function: AtomicFunction) -> bool:
    """Every call fetches the definition, and so does whoever looks inside."""
    return function._cached_definition is not None


def seeding() -> object:
    """A new object after each `tf.random.set_seed`, which makes random ops start again."""
    return getattr(context.context(), "_rng", None)


def obstacle_here(args: Tensors) -> str | None:
    """Why a call with these arguments, made by this thread now, is for TensorFlow to run."""
    here = context.context()
    if cancellation.context() is not None or here.is_async():
        return "it was called asynchronously"
    if len(devices := here.devices()) > 1 or not is_local_cpu(devices[0]):
        placed = [device for device in (here.device_name, *(tensor.device for tensor in args)) if device]
        # Outside a device scope, TensorFlow prefers an accelerator.
        candidates = placed if here.device_spec.device_type else [*placed, *devices]
        if not all(map(is_local_cpu, candidates)):
            return "it runs on an accelerator or in a cluster"
    return None


def call_until_cancelled(function: AtomicFunction, args: Tensors, manager: CancellationManager) -> Tensors:
    """TensorFlow's own way would cancel the calls of other threads too. No result may be a handle."""
    here = context.context()
    attributes = tuple(itertools.chain(*here.function_call_options.as_attrs().items()))
    count = len(function.function_type.flat_outputs)
    with atomic_function.InterpolateRuntimeError(function), record.stop_recording():
        return execute.execute_with_cancellation(
            function.name.decode(), count, list(args), attributes, here, manager
        )


def copy_of(function: concrete_function.ConcreteFunction) -> concrete_function.ConcreteFunction:
    copy = concrete_function.ConcreteFunction(twin_of(function.inference_fn))
    copy._garbage_collector = function._garbage_collector  # The trace lasts as long as this does.
    return copy
