"""How many threads compiled code uses."""

import operator
import os
import sys

from . import _core

_chosen = 0


def set_thread_count(count: int | None) -> None:
    """Sets how many threads compiled code may use, in the whole process. The calling thread counts as one.

    `None` or 0 restores the default. That is TensorFlow's `set_intra_op_parallelism_threads` if it is set,
    then TF_NUM_INTRAOP_THREADS, then OMP_NUM_THREADS, and otherwise one thread for each core.
    """
    global _chosen
    count = 0 if count is None else operator.index(count)
    if count < 0:
        raise ValueError(f"The number of threads cannot be negative, but is {count}")
    _chosen = count
    follow_settings()


def _from_tensorflow() -> int:
    config = getattr(sys.modules.get("tensorflow"), "config", None)
    return max(config.threading.get_intra_op_parallelism_threads(), 0) if config else 0


def _from_environment(name: str) -> int:
    first = (
        os.environ.get(name, "").partition(",")[0].strip()
    )  # OpenMP takes a count for each level of nesting.
    return int(first) if first.isdecimal() else 0


def follow_settings() -> None:
    count = (
        _chosen
        or _from_tensorflow()
        or _from_environment("TF_NUM_INTRAOP_THREADS")
        or _from_environment("OMP_NUM_THREADS")
    )
    _core.set_thread_count(min(count, 2**31 - 1))
