"""`tensorspool exec` puts this folder on PYTHONPATH, so each Python that its script starts runs this."""

import contextlib
import importlib
import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_ours = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)  # The one that this hides.
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _ours)
    with contextlib.suppress(ImportError):  # The script may start a Python that has no tensorspool.
        importlib.import_module("tensorspool._children").join()
