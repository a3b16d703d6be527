"""The places in TensorFlow that `enable()` reaches into. A graph optimizer does the work: see Plugin.h."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import pywrap_tf_session, session
from tensorflow.python.eager import cancellation, context, execute, record
from tensorflow.python.eager.polymorphic_function.atomic_function import (
    AtomicFunction,
    InterpolateRuntimeError,
)
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.ops import handle_data_util

from .. import _core
from .._errors import UnsupportedError

Tensors = Sequence[tf.Tensor]
#: Calls a function as TensorFlow does, whatever is installed.
call_plain: Callable[..., Tensors] = AtomicFunction.call_flat

#: The first gives graphs that users save. The steps of a partial run cannot be merged.
_LEFT_ALONE = (tf_optimizer, "OptimizeGraph"), (session.BaseSession, "partial_run_setup")


@functools.cache
def _load_optimizer() -> None:
    if other := _core.other_plugin():
        raise UnsupportedError(f"TensorFlow takes one plug-in for optimising graphs, and has loaded {other}")
    folder, name = os.path.split(_core.__file__)
    for count in range(_core.PLUGIN_DEVICE_COUNT):  # TensorFlow asks a library once under each name.
        pywrap_tf_session.TF_LoadPluggableDeviceLibrary(os.path.join(folder, *["."] * count, name))


def _left_alone(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        request = _core.Request(None, None)
        before = _core.exchange_request(request)
        try:
            return function(*args, **kwargs)
        finally:
            _core.exchange_request(before)

    return wrapper


def install(call_eagerly: Callable[[AtomicFunction, Tensors], Tensors]) -> Callable[[], None]:
    """Returns what undoes it."""
    _load_optimizer()
    originals = [
        (owner, name, getattr(owner, name)) for owner, name in (*_LEFT_ALONE, (AtomicFunction, "call_flat"))
    ]
    call = AtomicFunction.call_flat

    @functools.wraps(call)
    def call_flat(function: AtomicFunction, *args: tf.Tensor) -> Tensors:
        return call_eagerly(function, args) if context.executing_eagerly() else call(function, *args)

    def uninstall() -> None:
        for owner, name, original in originals:
            setattr(owner, name, original)

    for owner, name in _LEFT_ALONE:
        setattr(owner, name, _left_alone(getattr(owner, name)))
    AtomicFunction.call_flat = call_flat
    return uninstall


def marker(number: int) -> bytes:
    """TensorFlow prepares a function anew for each ConfigProto. This is a field of one that calls ignore."""
    return config_pb2.ConfigProto(graph_options={"timeline_step": number}).SerializeToString()


def call_marked(
    function: AtomicFunction, args: Tensors, suffix: str, mark: bytes, request: _core.Request
) -> Any:
    """An eager `call_flat` of the function or its copy, with a `marker` and a request to the optimizer."""
    if len(args) != len(function.cached_definition.signature.input_arg):
        return call_plain(function, *args)  # It raises.
    here, specs = function._bound_context, function.function_type.flat_outputs
    options = here.function_call_options.as_attrs()
    config = tf.compat.as_bytes(options["config_proto"]) + mark
    attributes = "executor_type", options["executor_type"], "config_proto", config
    call = function.name.decode() + suffix, len(specs), list(args), attributes, here
    manager, before = cancellation.context(), _core.exchange_request(request)
    with InterpolateRuntimeError(function), record.stop_recording():
        try:
            outputs = (
                execute.execute(*call)
                if manager is None
                else execute.execute_with_cancellation(*call, manager)
            )
        except tf.errors.OpError as error:
            error._message = error.message.replace(suffix, "")  # So that TensorFlow finds the tracebacks.
            raise
        finally:
            _core.exchange_request(before)
    for output, spec in zip(outputs, specs, strict=True):
        if spec.dtype._handle_data:
            handle_data_util.set_handle_data(output, spec.dtype._handle_data.shape_inference)
    return outputs or None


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


def family_of(root: AtomicFunction) -> list[Any]:
    """The function, those that it calls, and so on."""
    found, pending = {}, [root]
    while pending:
        function = pending.pop()
        if (name := tf.compat.as_str(function.name)) not in found:
            found[name] = function
            # A `Defun` has no `children`.
            pending.extend(
                function.children if hasattr(function, "children") else function._sub_functions.values()
            )
    return list(found.values())


def definitions_of(root: AtomicFunction) -> list[FunctionDef]:
    try:
        return [function.cached_definition for function in family_of(root)]
    except tf.errors.NotFoundError:  # Freezing a graph takes functions out of TensorFlow's library.
        return [root.cached_definition]


def may_have_run(function: AtomicFunction) -> bool:
    """Every call fetches the definition, and so does whoever looks inside."""
    return function._cached_definition is not None


def seeding() -> object:
    """A new object after each `tf.random.set_seed`, which makes TensorFlow prepare every function again."""
    return getattr(context.context(), "_rng", None)


def host() -> str | None:
    """What the names of this process's devices begin with, once TensorFlow has started."""
    here = context.context_safe()
    return here.host_address_space() if here is not None and here._context_handle is not None else None


def is_placed() -> bool:
    """Whether the user has said where this thread's ops go."""
    return bool(context.context().device_spec.device_type) or tf.distribute.has_strategy()


def prefers_cpu() -> bool:
    here = context.context()
    kinds = {here.device_spec.device_type} - {None} or {
        device.device_type for device in here.list_logical_devices()
    }
    return kinds <= {"CPU", "XLA_CPU"} and here.device_spec.job in (None, "localhost")
