"""The ops by which a graph calls a compiled function. Each carries its program."""

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.framework import ops

from ._export import Source

STATELESS, STATEFUL, XLA = NAMES = "TensorspoolCall", "StatefulTensorspoolCall", "TensorspoolXlaCall"
#: Of their attributes. GraphOp.cpp refuses any other.
_FORMAT = "tensorspool call 1"


def emit(op: str, source: Source, key: str, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
    texts = {
        "format": _FORMAT,
        "key": key,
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
    return ops.get_default_graph().create_op(op, inputs, dtypes, attrs=attributes).outputs
