import os
import tempfile

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# TensorFlow turns oneDNN on for some CPUs, and its convolutions end the process on some of the edge cases.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.pop("TENSORSPOOL_DISABLE", None)
os.environ.setdefault("TENSORSPOOL_VERIFY", "1")
pytest.register_assert_rewrite("comparing")

# A run neither reads nor fills the user's cache of compiled code.
_cache = tempfile.TemporaryDirectory(prefix="tensorspool-tests-")
os.environ["TENSORSPOOL_CACHE_DIR"] = _cache.name
