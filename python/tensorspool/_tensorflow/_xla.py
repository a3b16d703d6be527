"""The XLA back end."""

import contextlib
import time
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.python.eager import context

from .. import _core
from .._backend import ArrayFacts, Facts
from .._errors import UnsupportedError
from . import _call_op, _library, _portable
from ._export import Source
from ._places import Origin


def runs_on_cpu() -> bool:
    """Outside a device scope, TensorFlow prefers any other device that it has, wherever the arguments are."""
    current = context.context()
    if kind := current.device_spec.device_type:
        return kind == "CPU"
    return all(device.device_type == "CPU" for device in current.list_logical_devices())


class Executable:
    def __init__(self, source: Source) -> None:
        started = time.perf_counter()
        _library.follow_tensorflow()
        self.source = source
        self._key = _portable.key_of(source)
        self.function = _core.XlaFunction(self._key, source.graph, source.ops, source.interface())
        arrays = [ArrayFacts(*array, "buffer", None, []) for array in self.function.lists()]
        self.facts = Facts([], arrays, [], time.perf_counter() - started, False)

    def run(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        with self.wording_refusals():
            return self.function.run(inputs, tokens, context.context().device_name, runs_on_cpu())

    def emit(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        """For a call that needs the compiler when it runs."""
        return _call_op.emit(_call_op.XLA, self.source, self._key, inputs, tokens)

    @contextlib.contextmanager
    def wording_refusals(self) -> Iterator[None]:
        try:
            yield
        except _core.XlaRefusal as error:
            raise self.refusal(*error.args[1:]) from None

    def refusal(self, reason: str, origins: list[Origin]) -> UnsupportedError:
        listing = self.source.places.listing(origins)
        return UnsupportedError(
            f"XLA cannot run an op of {self.source.name}, because {reason}:{listing}\n"
            'Move that out of the function, or use backend="native".'
        )
