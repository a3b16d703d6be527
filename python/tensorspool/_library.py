"""Connects the extension module to the TensorFlow of this process."""

import builtins
import os

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from . import _core

_core.attach(
    os.path.join(os.path.dirname(tf.__file__), "python", "lib_pywrap_tensorflow_common.so"), ops.EagerTensor
)
if hasattr(builtins, "get_ipython"):  # Then TensorFlow sends what `tf.print` prints to the notebook.
    _core.let_tensorflow_print()


def follow_tensorflow() -> None:
    """Starts TensorFlow's runtime, after which its settings are fixed, and adopts them."""
    context.ensure_initialized()
    _core.use_context(context.context()._handle)
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    from_environment = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    _core.set_thread_count(threads or (int(from_environment) if from_environment.isdecimal() else 0))
