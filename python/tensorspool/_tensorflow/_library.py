"""Connects the extension module to the TensorFlow of this process."""

import builtins

from tensorflow.python import _pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from .. import _core, _threads

# The libraries that hold the C API differ between builds of TensorFlow, but this module needs them all.
_core.attach(_pywrap_tfe.__file__, ops.EagerTensor)
if hasattr(builtins, "get_ipython"):  # Then TensorFlow sends what `tf.print` prints to the notebook.
    _core.let_tensorflow_print()


def follow_tensorflow() -> None:
    """Starts TensorFlow's runtime, after which its settings are fixed, and adopts them."""
    context.ensure_initialized()
    _core.use_context(context.context()._handle)
    _threads.follow_settings()
