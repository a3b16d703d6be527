"""The native back end."""

import warnings

import tensorflow as tf

from .. import _core, _profile
from .._backend import ArrayFacts, Facts, LoopFacts, TapeFacts
from . import _call_op, _library, _portable
from ._export import Source


def warn_of_copies(name: str) -> None:
    warnings.warn(
        f"{name} has arguments or variables on a GPU or another accelerator. tensorspool's native code "
        'takes its inputs from the CPU, so each call copies them there. To avoid that, pass backend="xla".',
        stacklevel=2,
    )


class Executable:
    def __init__(self, source: Source) -> None:
        _library.follow_tensorflow()
        self._source = source
        self._key = _portable.key_of(source)
        self._function = _core.Function(self._key, source.graph, source.ops, source.interface())
        _profile.remember(source)
        self._warned = False
        #: Otherwise even a pure call is a stateful op, or TensorFlow might run it while optimising the graph.
        self.has_varying_arguments = False
        host_ops, arrays, stages, seconds, from_cache, elements = self._function.report()
        self.facts = Facts(
            host_ops, [ArrayFacts(*array) for array in arrays], stages, seconds, from_cache, elements
        )._replace(
            tapes=[TapeFacts(*tape) for tape in self._function.tapes()],
            loops=[LoopFacts(*loop) for loop in self._function.loops()],
            on_gpu=[LoopFacts(*part) for part in self._function.on_gpu()],
            gains_from_shapes=self._function.gains_from_shapes,
        )

    def run(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        results = self._function.run(inputs, tokens)
        if self._function.copied_from_device and not self._warned:
            self._warned = True
            warn_of_copies(self._source.name)
        return results

    def emit(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        is_stateful = self._source.is_stateful or not self.has_varying_arguments
        op = _call_op.STATEFUL if is_stateful else _call_op.STATELESS
        return _call_op.emit(op, self._source, self._key, inputs, tokens)
