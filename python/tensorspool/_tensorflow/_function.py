"""What `tensorspool.function` returns: a `tf.function` whose traces are compiled."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf
from tensorflow.core.function.polymorphism import function_cache
from tensorflow.python.eager.polymorphic_function import polymorphic_function, tracing_compilation
from tensorflow.python.framework import ops
from tensorflow.python.util import tf_decorator, traceback_utils

from .. import _core
from .._report import Report, explain
from .._settings import Settings
from . import _arrays, _captured_arrays, _concrete, _gpu_calls, _list_gradients, _shortcuts, _tracing

_MAX_SHORTCUTS = 1024
_TRACES_BEFORE_WARNING = 5

_list_gradients.install()


class _Traces(function_cache.FunctionCache):
    """Compiles each trace that TensorFlow stores."""

    def __init__(self) -> None:
        super().__init__()
        self.settings = Settings()
        #: None stands for arguments that must go the long way.
        self.shortcuts: dict[Hashable, _shortcuts.Shortcut | None] = {}

    def expand(self, value: Any) -> _shortcuts.Expansion | None:
        return _shortcuts.expand(self.settings, value)

    def add(self, fn: Any, context: Any = None) -> None:
        _concrete.compile_in_place(fn, self.settings)
        super().add(fn, context)
        self.shortcuts.clear()  # The new trace may suit some of their calls better.
        if len(self) >= _TRACES_BEFORE_WARNING:
            self._warn_of_retracing(
                fn.graph.name, [kind for where, kind in self._primary if where == context]
            )

    def _warn_of_retracing(self, name: str, kinds: list[Any]) -> None:
        if len(kinds) < _TRACES_BEFORE_WARNING or not self.settings.is_news("retracing"):
            return
        before, now = (
            {key: value.type_constraint for key, value in kind.parameters.items()} for kind in kinds[-2:]
        )
        changes = "".join(
            f"\n  `{key}` was {before.get(key, 'absent')} and is now {now.get(key, 'absent')}"
            for key in before | now
            if before.get(key) != now.get(key)
        )
        warnings.warn(
            f"{name} has been traced and compiled {len(kinds)} times, as its arguments change:{changes}\n"
            "Pass tensors in place of Python numbers. For shapes that vary, give input_signature or "
            "reduce_retracing=True.",
            stacklevel=2,
        )


class Function(polymorphic_function.Function):
    """What `tensorspool.function` returns. It is a `tf.function`, with two more methods."""

    autograph_info__ = None  # AutoGraph is to call this as it is.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._function_cache = _Traces()
        self._omit_frequent_tracing_warning = True
        # One trace serves all the shapes that a signature admits.
        self._shapes_pick_trace = self.input_signature is None

    @property
    def _settings(self) -> Settings:
        return self._function_cache.settings

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        shortcut, tensors = self._find_shortcut(args, kwargs)
        if shortcut is not None:
            return shortcut(tensors)
        if "gpu" in self._settings.compiler_options and (kinds := _gpu_calls.kinds_on_gpu((args, kwargs))):
            return self._call_on_gpu((args, kwargs), kinds)
        return super().__call__(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """Compiles the function without running it, and returns a `Report` on what the compiler did.

        The arguments are those of a call. A `tf.TensorSpec` may stand for any tensor.
        """

        def inputs() -> _shortcuts.Tensors | None:
            shortcut, tensors = self._find_shortcut(args, kwargs) if args or kwargs else (None, [])
            return None if shortcut is None else shortcut.inputs(tensors)

        return explain(self.get_concrete_function(*args, **kwargs)._inference_function, inputs)

    def export(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes the function as StableHLO to the folder `path`, which `tensorspool.load` runs through JAX.

        The other arguments are those of a call, and fix the shapes. A `tf.TensorSpec` may stand for any
        tensor. The program is that of the XLA back end.
        """
        from ._xla_export import export

        export(self, path, args, kwargs)

    def _find_shortcut(self, args: Any, kwargs: Any) -> tuple[_shortcuts.Shortcut | None, _shortcuts.Tensors]:
        if _shortcuts.is_plain_eager_call():
            traces = self._function_cache
            key, tensors = _core.call_key(args, kwargs, traces.expand, self._shapes_pick_trace)
            shortcut = traces.shortcuts.get(key)
            if shortcut is None and key is not None and key not in traces.shortcuts:
                shortcut = self._learn(key, args, kwargs)
            if shortcut is not None and (shortcut.shapes is None or shortcut.shapes.admit(tensors)):
                return shortcut, tensors
        return None, []

    def _call_on_gpu(self, arguments: Any, kinds: tuple[type, ...]) -> Any:
        """The arrays are copied to the host if TensorFlow has a part in the call, as it does under a tape."""
        if _shortcuts.is_plain_eager_call():
            (args, kwargs), arrays = _gpu_calls.with_stand_ins(arguments, kinds)
            if self._no_variable_creation_config is None:
                self.get_concrete_function(*args, **kwargs)
            shortcut, tensors = self._find_shortcut(args, kwargs)
            if shortcut is not None and (run := shortcut.program.run_on_gpu):
                return shortcut.pack(
                    iter(run([arrays.get(id(each), each) for each in shortcut.inputs(tensors)]))
                )
        args, kwargs = _gpu_calls.on_host(arguments, kinds)
        return self(*args, **kwargs)

    @traceback_utils.filter_traceback
    def _learn(self, key: Hashable, args: Any, kwargs: Any) -> _shortcuts.Shortcut | None:
        if self._no_variable_creation_config is None or self._is_pure:
            return None  # The first call may create variables.
        arguments = _arrays.pack((args, kwargs), self._settings)
        creates_none = not self._created_variables
        config = self._variable_creation_config if creates_none else self._no_variable_creation_config
        parameters = _shortcuts.Parameters(
            self._function_type, self._default_values, not self._shapes_pick_trace
        )
        bound = parameters.bind(*arguments)
        function = tracing_compilation.trace_function(bound.args, bound.kwargs, config)
        if creates_none and self._created_variables:
            raise ValueError(
                "Creating variables on a non-first call to a function decorated with tf.function."
            )
        shortcut = _shortcuts.learn(function, arguments, parameters, self._settings)
        shortcuts = self._function_cache.shortcuts
        if len(shortcuts) >= _MAX_SHORTCUTS:
            shortcuts.clear()
        shortcuts[key] = shortcut
        return shortcut

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _arrays.pack((args, kwargs), self._settings)
        return super()._call(*args, **kwargs)

    def _get_concrete_function_garbage_collected(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _arrays.pack((args, kwargs), self._settings)
        return super()._get_concrete_function_garbage_collected(*args, **kwargs)

    def _generate_tracing_options(self, fn: Any, scope_type: Any) -> tracing_compilation.TracingOptions:
        options = super()._generate_tracing_options(fn, scope_type)
        body, settings = options.python_function, self._settings

        def trace(*args: Any, **kwargs: Any) -> Any:
            _tracing.claim_default_graph()
            with _captured_arrays.capturing(ops.get_default_graph(), settings):
                args, kwargs = _arrays.unpack((args, kwargs))
                return _arrays.pack(body(*args, **kwargs), settings)

        return dataclasses.replace(options, python_function=tf_decorator.make_decorator(body, trace))

    def _list_all_concrete_functions_for_serialization(self) -> list[Any]:
        """A saved model has no way to describe an array, so only callers of such a trace are saved."""
        return [
            function
            for function in super()._list_all_concrete_functions_for_serialization()
            if not any(
                isinstance(leaf, _arrays.Packed | _arrays.ArraySpec)
                for leaf in tf.nest.flatten(
                    [function.structured_input_signature, function.structured_outputs]
                )
            )
        ]

    def _clone(self, python_function: Any) -> "Function":
        return _like(super()._clone(python_function), self._settings)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        method = super().__get__(instance, owner)
        if type(method) is Function:
            method._function_cache.settings = self._settings
        return method


def _like(plain: polymorphic_function.Function, settings: Settings) -> Function:
    function = Function(
        plain.python_function,
        plain.name,
        input_signature=plain.input_signature,
        autograph=plain._autograph,
        reduce_retracing=plain._reduce_retracing,
        experimental_attributes=plain._attributes,
        experimental_autograph_options=plain._experimental_autograph_options,
    )
    function._function_cache.settings = settings
    return function


def decorate(fn: Callable[..., Any], settings: Settings, options: dict[str, Any]) -> Function:
    signature = _arrays.pack(options.get("input_signature"), settings)
    function = _like(tf.function(fn, **options | {"input_signature": signature}), settings)
    return tf_decorator.make_decorator(fn, function, decorator_name="tensorspool.function")
