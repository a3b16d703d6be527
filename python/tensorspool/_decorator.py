"""`tensorspool.function`. TensorFlow is imported when it is first used."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _versions
from ._settings import checked_device, checked_limit

if TYPE_CHECKING:
    from ._tensorflow._function import Function

Backend = Literal["native", "xla"]


@overload
def function(
    fn: Callable[..., Any], *, backend: Backend = "native", fallback: bool = True, **options: Any
) -> "Function": ...
@overload
def function(
    fn: None = None, *, backend: Backend = "native", fallback: bool = True, **options: Any
) -> Callable[[Callable[..., Any]], "Function"]: ...
def function(
    fn: Callable[..., Any] | None = None,
    *,
    backend: Backend = "native",
    fallback: bool = True,
    **options: Any,
) -> Any:
    """Compiles a function or method. Use it wherever you would use `tf.function`.

    TensorFlow traces the function as usual, and each trace is compiled when it is first called.
    With TENSORSPOOL_DISABLE=1 in the environment, the result is a plain `tf.function`.

    Args:
        fn: The function to compile. Without it, the result is a decorator.
        backend: `"native"` to generate tensorspool's own machine code, or `"xla"` to rewrite the function's
            arrays so that XLA compiles them correctly.
        fallback: If true, TensorFlow runs any op that tensorspool does not compile, with a warning.
            If false, such an op raises `UnsupportedError`.
        **options: The options below, and any option of `tf.function`, such as `input_signature`.
            `jit_compile` has no effect.

    Keyword Args:
        device: Where native code runs: `"cpu"`, the default, or `"cuda"` or `"cuda:N"` for an NVIDIA GPU.
        gradient_memory: The most bytes that one call may keep for the gradients of its loops. Iterations
            are computed again to stay below it. By default there is no limit.
        capacity: With `backend="xla"`, a first guess at the length of an array that grows.

    Returns:
        A `Function`, which is called as `fn` is.
    """
    if backend not in ("native", "xla"):
        raise ValueError(f'backend must be "native" or "xla", not {backend!r}')
    if fn is None:
        return functools.partial(function, backend=backend, fallback=fallback, **options)
    try:
        import tensorflow as tf
    except ModuleNotFoundError as error:
        error.msg += ". tensorspool.function needs TensorFlow: pip install 'tensorspool[tensorflow]'"
        raise
    compiler_options = options.pop("_compiler", {})
    if (capacity := options.pop("capacity", None)) is not None:
        if not isinstance(capacity, int) or not 0 < capacity < 2**31:
            raise ValueError(f"capacity must be a positive integer, not {capacity!r}")
        compiler_options = compiler_options | {"capacity": capacity}
    if (limit := options.pop("gradient_memory", None)) is not None:
        compiler_options = compiler_options | {"gradient_memory": checked_limit(limit, backend)}
    if (gpu := checked_device(options.pop("device", "cpu"), backend)) is not None:
        compiler_options = compiler_options | {"gpu": gpu}
    if os.environ.get("TENSORSPOOL_DISABLE") == "1":
        return tf.function(fn, **options)

    _versions.check(tf.__version__)
    from ._settings import Settings
    from ._tensorflow._function import decorate

    return decorate(fn, Settings(backend, bool(fallback), compiler_options), options)
