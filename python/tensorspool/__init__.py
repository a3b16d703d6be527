"""A compiler for TensorFlow loops that use `tf.TensorArray`."""

from ._decorator import function
from ._enable import disable, enable
from ._errors import UnsupportedError
from ._model import load
from ._profile import profile
from ._threads import set_thread_count

__version__ = "1.0.0"
__all__ = ["UnsupportedError", "disable", "enable", "function", "load", "profile", "set_thread_count"]
