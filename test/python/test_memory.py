"""Running out of memory is an error like any other, and neither calls nor errors leak."""

import gc
import itertools
import os
import pathlib

import pytest
import tensorflow as tf
from comparing import assert_same, compiled, run_python
from random_programs.compare import Traced
from random_programs.generate import generate

from tensorspool import _core


def blocks_held():
    counts = _core.counters()
    return counts["allocations"] - counts["deallocations"]


def resident_bytes():
    gc.collect()
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize("seed", range(200, 212))
def test_each_allocation_fails_in_turn(seed):
    traced = Traced(generate(seed, callbacks=False).source())
    function = traced.under(compiled)
    expected = traced.twice(function)
    gc.collect()
    held = blocks_held()
    for number in itertools.count(1):
        _core.fail_allocation(number)
        try:
            function(*traced.tensors)
            break
        except tf.errors.ResourceExhaustedError:
            pass
        finally:
            _core.fail_allocation(0)
        assert blocks_held() <= held
    assert number > 1
    assert_same(traced.twice(function), expected)


@compiled
def square_at(count, index):
    squares = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
    for i in tf.range(count):
        squares = squares.write(i, i * i)
    return squares.read(index), squares.stack()


def growth(call, times):
    """Of resident memory, in bytes."""
    for _ in range(2000):
        call()
    before = resident_bytes()
    for _ in range(times):
        call()
    return resident_bytes() - before


def succeed(count=5, index=2):
    count, index = tf.constant(count), tf.constant(index)
    return lambda: square_at(count, index)


def fail():
    call = succeed(500, 500)

    def checked():
        with pytest.raises(tf.errors.InvalidArgumentError):
            call()

    return checked


@pytest.mark.parametrize(
    ("kind", "times"),
    [(succeed, 1_000_000), (fail, 100_000 if "MEMORY_TEST_THOROUGH" in os.environ else 5000)],
)
def test_many_calls_leave_memory_flat(kind, times):
    # In a process of its own, since Linux may fill in huge pages of other tests' memory at any time.
    script = f"""
        import sys
        sys.path.insert(0, sys.argv[1])
        from test_memory import growth, {kind.__name__}
        print(growth({kind.__name__}(), {times}))
    """
    assert int(run_python(script, pathlib.Path(__file__).parent).stdout) < 2 << 20
