"""What is in force between `enable()` and `disable()`."""

import threading
import weakref
from typing import Any

import tensorflow as tf

from . import _core, _profile
from ._enable import Options
from ._errors import UnsupportedError
from ._tensorflow import _concrete, _datasets, _hooks
from ._tensorflow._adopted import Adopted, Codes, Quiet, reason_for, refusal_of
from ._tensorflow._hooks import AtomicFunction, Tensors
from ._tensorflow._survey import survey


class Adoption:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._functions: weakref.WeakKeyDictionary[AtomicFunction, Adopted] = weakref.WeakKeyDictionary()
        self._codes = Codes()
        self._lock = threading.RLock()
        self._uninstall = _hooks.install(self)

    def end(self) -> None:
        self._uninstall()
        _core.Contest.end_all()
        with self._lock:
            for function, adopted in list(self._functions.items()):
                if adopted.holds_draws():
                    _finish_draws(function, adopted)
            self._functions.clear()

    def call(self, function: AtomicFunction, args: Tensors) -> Tensors:
        if (adopted := self._functions.get(function)) is None:
            with self._lock:
                if (adopted := self._functions.get(function)) is None:
                    adopted = self._functions[function] = Adopted(function, self.options, self._codes)
        return adopted.call(function, args)

    def for_dataset(self, function: Any) -> Any:
        """TensorFlow's own threads call it, so it is compiled now or never."""
        if not self.options.datasets or not (found := survey(function.inference_fn)).ops_in_loops:
            return function
        if (refusal := refusal_of(found, self.options)) is None:
            try:
                compiled = _hooks.copy_of(function)
                # A kernel may find only at run time that it lacks a case, such as an image's format.
                _concrete.compile_in_place(compiled, Quiet(fallback=True))
                if left := {op for op, _, _ in compiled._inference_function.executable().facts.host_ops}:
                    raise UnsupportedError(f"tensorspool does not compile {', '.join(sorted(left))}")
                is_timed = not (self.options.wait or _hooks.is_deterministic())
                return _datasets.contest_between(compiled, function, is_timed, bool(found.seeded_ops))
            except Exception as error:  # TensorFlow can run it, whatever kept us from compiling it.
                refusal = reason_for(error)
        _profile.note_left(function.graph.name, refusal)
        return function


def _finish_draws(function: AtomicFunction, adopted: Adopted) -> None:
    """Keeps the function compiled until the next `tf.random.set_seed`, so that no draw is repeated."""
    reference = weakref.ref(function)

    def call_flat(*args: tf.Tensor) -> Tensors:
        function: Any = reference()
        if not adopted.holds_draws():
            vars(function).pop("call_flat", None)
        elif tf.executing_eagerly():
            return adopted.call(function, args)
        return type(function).call_flat(function, *args)

    function.call_flat = call_flat
