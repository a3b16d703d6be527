"""`tensorspool.enable` and `disable`. They do not import TensorFlow, but wait until the program does."""

import importlib.machinery
import os
import sys
import threading
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from . import _core, _profile, _versions
from ._errors import UnsupportedError
from ._model import translated_errors
from ._settings import Options, checked_device


class _AfterTensorFlow:
    """An import hook. A program may still set the environment variables that TensorFlow reads as it loads."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "tensorflow":
            return None
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: types.ModuleType) -> None:
            del loader.exec_module
            execute(module)
            _switch(_wanted)

        loader.exec_module = exec_module
        return spec


_lock = threading.RLock()
_wanted: Options | None = None
_undo: Callable[[], None] | None = None


def _switch(options: Options | None) -> Options | None:
    """Returns the options that were in force."""
    global _wanted, _undo
    with _lock:
        before, _wanted = _wanted, options
        if _AfterTensorFlow in sys.meta_path:
            sys.meta_path.remove(_AfterTensorFlow)
        if _undo is not None:
            _undo()
            _undo = None
        if options is not None and "tensorflow" in sys.modules:
            _undo = _adopt(options)
        elif options is not None:
            sys.meta_path.insert(0, _AfterTensorFlow)
        _profile.note_enabled(_undo is not None)
        return before


def _adopt(options: Options) -> Callable[[], None] | None:
    """A program that runs without tensorspool must run with it, whatever its TensorFlow."""
    try:
        _versions.check(sys.modules["tensorflow"].__version__)
        from ._tensorflow._adoption import adopt

        return adopt(options)
    except (UnsupportedError, ImportError, AttributeError, _core.Error) as error:
        warnings.warn(f"tensorspool.enable() has no effect here: {error}", stacklevel=4)
        return None


class Enabled:
    """In a `with` statement, restores at the end what was in force before."""

    def __init__(self, before: Options | None) -> None:
        self._before = before

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _switch(self._before)

    def __repr__(self) -> str:
        return "<tensorspool.enable()>"


def enable(
    *,
    wait: bool = False,
    fallback: bool = True,
    replace_xla: bool = False,
    datasets: bool = True,
    device: str = "cpu",
) -> Enabled:
    """From now on, the graphs of the whole process run compiled in the parts that gain from it.

    Args:
        wait: Whether to compile every function before its first call, whatever the expected gain. Otherwise
            a function without a loop has to be called often first, and large kernels stay with TensorFlow.
        fallback: Whether to compile a loop that holds some ops which only TensorFlow can run.
        replace_xla: Whether to take on functions that have `jit_compile=True`.
        datasets: Whether to compile the functions of `tf.data`.
        device: "cpu", or "cuda" or "cuda:N" to run loops on an NVIDIA GPU, which must exist.

    With TENSORSPOOL_DISABLE=1 in the environment, it does nothing.
    """
    options = Options(bool(wait), bool(fallback), bool(replace_xla), bool(datasets), checked_device(device))
    if os.environ.get("TENSORSPOOL_DISABLE") == "1":
        return Enabled(_switch(None))
    if options.gpu is not None:
        with translated_errors():
            _core.open_gpu(options.gpu)
    return Enabled(_switch(options))


def disable() -> None:
    """Undoes `enable`. What `tensorspool.function` decorates stays compiled."""
    _switch(None)
