"""Connects the extension module to the TensorFlow of this process."""

import builtins
import os

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from .. import _core, _threads

_core.attach(
    os.path.join(os.path.dirname(tf.__file__), "python", "lib_pywrap_tensorflow_common.so"), ops.EagerTensor
)
if hasattr(builtins, "get_ipython"):  # Then TensorFlow sends what `tf.print` prints to the notebook.
    _core.let_tensorflow_print()


def follow_tensorflow() -> None:
    """Starts TensorFlow's runtime, after which its settings are fixed, and adopts them."""
    context.ensure_initialized()
    _core.use_context(context.context()._handle)
    _threads.follow_settings()
