"""A traced function whose calls run compiled code."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, record
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import ops
from tensorflow.python.ops import control_flow_util, handle_data_util
from tensorflow.python.saved_model import save_context

from .. import _backend, _core
from .._errors import UnsupportedError
from .._gpu_arrays import GpuArray
from .._settings import Settings
from . import _embedding, _native, _portable, _tapes, _tracing, _xla_graph
from ._compile import compile_source
from ._export import Elements, Source, export


class Program(AtomicFunction):
    """Takes the place of `plain` in TensorFlow's machinery, and differs from it only in how it is called.

    `eager_tokens` and `graph_tokens` are the outputs that only tensorspool reads, in each kind of call.
    """

    def __init__(
        self,
        plain: AtomicFunction,
        settings: Settings,
        eager_tokens: Collection[int] = (),
        graph_tokens: Collection[int] = (),
    ) -> None:
        super().__init__(
            plain.name,
            plain._bound_context,
            plain.function_type,
            plain.children,
            plain.call_options,
            plain.graph,
        )
        self.plain = plain
        self.settings = settings
        #: Gives the gradient function of a call in a graph, where there is one.
        self.gradient: Callable[[], Any] = lambda: None
        #: For a backward function, its forward one.
        self.forward: Program | None = None
        #: For a forward function, how deep the backward one looks into each output, by its `id`.
        self.demands: dict[int, int] = {}
        #: Whether TensorFlow gets a forward function's tapes as its own lists, for a second derivative.
        self.converts_tapes = False
        self._eager_tokens, self._graph_tokens = eager_tokens, graph_tokens
        self._lock = threading.RLock()
        self._executable: _backend.Executable | None = None
        self._embedded: AtomicFunction | None = None
        self._xla_calls = _xla_graph.Calls()

    @functools.cached_property
    def source(self) -> Source:
        kept = self.forward.kept_elements() if self.forward else {}
        inputs = {id(inner): index for index, inner in enumerate(self.graph.inputs)}
        elements = {
            inputs[id(inner)]: kept[id(outer)] for outer, inner in self.graph.captures if id(outer) in kept
        }
        source = export(
            self.plain, {"fallback": self.settings.fallback, **self.settings.compiler_options}, elements
        )
        source = _tapes.with_demands(source, self.graph, self.demands)
        source = _tapes.with_limit(source, self.graph, self.settings, self.converts_tapes)
        return _portable.without_serial_numbers(source) if self.settings.backend == "native" else source

    def kept_elements(self) -> dict[int, Elements]:
        """What the compiler found in the lists that this function returns, by their `id` in the trace."""
        if self._executable is None:
            return {}
        fetched = [
            output
            for index, output in enumerate(self.graph.outputs)
            if index not in self.source.passed_through
        ]
        return dict(zip(map(id, fetched), self._executable.facts.result_elements, strict=False))

    def executable(self) -> _backend.Executable:
        with self._lock:
            if self._executable is None:
                executable = compile_source(self.source, self.settings.backend)
                self._warn_of_host_ops(executable.facts.host_ops)
                self._executable = executable
            return self._executable

    def call_flat(self, *args: tf.Tensor) -> list[tf.Tensor]:
        if not context.executing_eagerly():
            function = self.in_graph()
            if function is not self.plain:
                self._warn_of_accelerators(args)
            return function.call_flat(*args)
        with record.stop_recording():
            # A concrete function's flat signature admits variables, and gradients may be IndexedSlices.
            inputs = [_as_input(argument) for argument in args]
        # A callback runs on this thread, and its gradient comes from a tape of its own.
        with contextlib.nullcontext() if self.source.has_callbacks else record.stop_recording():
            outputs = self.run(inputs)
        for output, spec in zip(outputs, self.function_type.flat_outputs, strict=True):
            if spec.dtype._handle_data:
                handle_data_util.set_handle_data(output, spec.dtype._handle_data.shape_inference)
        return outputs

    @functools.cached_property
    def run(self) -> Callable[[list[tf.Tensor]], list[tf.Tensor]]:
        """Calls the function eagerly. Does no more per call than it must."""
        if self._is_left_to_tensorflow(self._eager_obstacle()):
            plain = self.plain
            return lambda inputs: plain.call_flat(*map(_without_token, inputs)) or []
        return self._runner(self.executable(), self._eager_tokens)

    @functools.cached_property
    def run_on_gpu(self) -> Callable[[list[Any]], list[Any]] | None:
        """The same for inputs on the GPU, where the results stay. None unless they are plain tensors."""
        outputs = tf.nest.flatten(self.graph.structured_outputs)
        are_plain = all(each is None or isinstance(each, tf.Tensor) for each in outputs)
        if not are_plain or self.source.passed_through or self.source.joins_devices:
            return None
        try:
            executable = compile_source(self.source.with_options(keeps_on_gpu=True), "native")
        except (UnsupportedError, tf.errors.ResourceExhaustedError):
            return None  # A call through the host says why, or leaves the function to TensorFlow.
        self._warn_of_host_ops(executable.facts.host_ops)
        run, dtypes = self._runner(executable, ()), [spec.dtype for spec in self.source.fetch_specs]
        return lambda inputs: [
            GpuArray(result[0], result[1], np.dtype(dtype.as_numpy_dtype))
            if type(result) is tuple
            else result
            for result, dtype in zip(run(inputs), dtypes, strict=True)
        ]

    def _runner(
        self, executable: _backend.Executable, tokens: Collection[int]
    ) -> Callable[[list[Any]], list[Any]]:
        source, call, mask = self.source, executable.run, self._mask(tokens)

        def run(inputs: list[Any]) -> list[Any]:
            try:
                outputs = call(inputs, mask)
            except _core.Error as error:
                raise source.places.translate(error) from None
            for output, passed in source.passed_through.items():
                outputs.insert(output, _core.alias(inputs[passed]))
            return outputs

        return run

    def in_graph(self) -> AtomicFunction:
        """The function that the default graph should call."""
        if _tracing.is_compiled_anyway():
            _tapes.pass_limit_to_caller(self.graph, self.settings)
            return self.plain
        with self._lock:
            if rewritten := self._xla_calls.for_default_graph(self):
                return rewritten
        if save_context.in_save_context():
            return self.plain
        if self._is_left_to_tensorflow(self._graph_obstacle() or self._eager_obstacle()):
            return self.plain
        with self._lock:
            if self._embedded is None:
                emit = functools.partial(self.executable().emit, tokens=self._mask(self._graph_tokens))
                self._embedded = _embedding.embed(
                    self.plain, self.source, emit, self.gradient, self._is_left_to_tensorflow
                )
            return self._embedded

    def _mask(self, tokens: Collection[int]) -> str:
        outputs = range(len(self.function_type.flat_outputs))
        return "".join("01"[index in tokens] for index in outputs if index not in self.source.passed_through)

    def _eager_obstacle(self) -> str | None:
        if self.settings.backend == "native" and self.source.joins_devices:
            return "it holds collective ops of several devices. Decorate a function that one replica calls"
        if self.settings.backend == "native" and self.settings.fallback:
            try:
                self.executable()
            except (UnsupportedError, tf.errors.ResourceExhaustedError) as error:
                return getattr(error, "message", str(error))
        return None

    def _graph_obstacle(self) -> str | None:
        if control_flow_util.GraphOrParentsInXlaContext(ops.get_default_graph()):
            # XLA would cut growing arrays short and clamp indices, so it never gets the plain trace.
            raise UnsupportedError(
                f"{self.graph.name} is called under jit_compile=True, where {self._xla_calls.obstacle}\n"
                "Remove that option from the caller. Compile a Keras model with jit_compile=False."
            )
        if not ops.executing_eagerly_outside_functions() and any(
            t.dtype == tf.resource for t in self.graph.inputs
        ):
            return "it uses the variables of a tf.compat.v1.Session. Enable eager execution"
        return None

    def _is_left_to_tensorflow(self, obstacle: str | None) -> bool:
        if obstacle is None:
            return False
        message = f"tensorspool cannot compile {self.graph.name}: {obstacle}"
        if not self.settings.fallback:
            raise UnsupportedError(message)
        if self.settings.is_news(obstacle):
            warnings.warn(f"{message}\nTensorFlow runs it instead.", stacklevel=2)
        return True

    def _warn_of_host_ops(self, origins: list[_backend.Origin]) -> None:
        places = self.source.places
        if news := [origin for origin in origins if self.settings.is_news((origin[0], places.find(origin)))]:
            message = (
                f"tensorspool leaves these ops to TensorFlow, and compiles the rest:{places.listing(news)}"
            )
            file, line, _ = places.find(news[0]) or (self.graph.name, 0, "")
            warnings.warn_explicit(message, UserWarning, file, line)

    def _warn_of_accelerators(self, inputs: tuple[tf.Tensor, ...]) -> None:
        kinds = {tf.DeviceSpec.from_string(tensor.device).device_type for tensor in inputs}
        if (
            self.settings.backend == "native"
            and kinds - {"CPU", None}
            and self.settings.is_news("accelerator")
        ):
            _native.warn_of_copies(self.graph.name)


def _without_token(tensor: tf.Tensor) -> tf.Tensor:
    return _core.without_token(tensor) if tensor.dtype == tf.variant else tensor


def _as_input(value: Any) -> tf.Tensor:
    if type(value) is ops.EagerTensor:
        return value
    return value.handle if isinstance(value, tf.Variable) else tf.convert_to_tensor(value)
