"""The native back end."""

import warnings

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.framework import ops

from .. import _core, _profile
from .._backend import ArrayFacts, Facts, TapeFacts
from . import _library, _portable
from ._export import Source

#: The ops that `emit` makes: a stateless one and a stateful one.
GRAPH_OPS = "TensorspoolCall", "StatefulTensorspoolCall"
#: Of their attributes. GraphOp.cpp refuses any other.
_FORMAT = "tensorspool call 1"


def warn_of_copies(name: str) -> None:
    warnings.warn(
        f"{name} has arguments or variables on a GPU or another accelerator. tensorspool's native code "
        'runs on the CPU, so each call copies them there. To run on the accelerator, pass backend="xla".',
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
        )._replace(tapes=[TapeFacts(*tape) for tape in self._function.tapes()])

    def run(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        results = self._function.run(inputs, tokens)
        if self._function.copied_from_device and not self._warned:
            self._warned = True
            warn_of_copies(self._source.name)
        return results

    def emit(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        source = self._source
        texts = {
            "format": _FORMAT,
            "key": self._key,
            "interface": source.interface(),
            "_places": source.places.table(),
            "tokens": tokens,
        }
        attributes = {name: AttrValue(s=text.encode()) for name, text in texts.items()}
        attributes |= {"graph": AttrValue(s=source.graph), "ops": AttrValue(s=source.ops)}
        for name, tensors in ("Tin", inputs), ("Tout", source.fetch_specs):
            dtypes = [tensor.dtype.as_datatype_enum for tensor in tensors]
            attributes[name] = AttrValue(list=AttrValue.ListValue(type=dtypes))
        dtypes = [spec.dtype for spec in source.fetch_specs]
        op = GRAPH_OPS[source.is_stateful or not self.has_varying_arguments]
        return ops.get_default_graph().create_op(op, inputs, dtypes, attrs=attributes).outputs
