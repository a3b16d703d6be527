"""A compiler for TensorFlow loops that use `tf.TensorArray`."""

from ._decorator import function
from ._errors import UnsupportedError

__all__ = ["UnsupportedError", "function"]
