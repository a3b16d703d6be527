"""A compiler for TensorFlow loops that use `tf.TensorArray`."""

from ._decorator import function
from ._errors import UnsupportedError
from ._model import load

__all__ = ["UnsupportedError", "function", "load"]
