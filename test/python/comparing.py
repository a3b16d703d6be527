"""Helpers that compare tensorspool with plain TensorFlow."""

import functools
import inspect
import os
import pathlib
import subprocess
import sys
import textwrap

import numpy as np
import tensorflow as tf

import tensorspool

#: Compiles all of a function, or raises.
compiled = functools.partial(tensorspool.function, fallback=False)


def normal(seed, *shape, dtype=np.float32):
    return tf.constant(np.random.default_rng(seed).standard_normal(shape).astype(dtype))


def assert_same(got, want, tolerance=1e-5):
    """The same structure, dtypes and shapes. Floating-point values may differ by rounding."""
    tf.nest.assert_same_structure(got, want)
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        if isinstance(theirs, tf.TensorArray):
            assert isinstance(ours, tf.TensorArray)
            ours, theirs = ([array.read(i) for i in range(int(array.size()))] for array in (ours, theirs))
            assert_same(ours, theirs, tolerance)
        elif isinstance(theirs, tf.RaggedTensor | tf.SparseTensor):
            assert type(ours) is type(theirs)
            assert_same(
                *(tf.nest.flatten(value, expand_composites=True) for value in (ours, theirs)), tolerance
            )
        else:
            _assert_same_values(_as_numpy(ours), _as_numpy(theirs), tolerance)


def _as_numpy(value):
    return np.asarray(tf.convert_to_tensor(value).numpy() if tf.is_tensor(value) else value)


def _assert_same_values(got, want, tolerance):
    if want.dtype.kind in "biuOSU":
        np.testing.assert_array_equal(got, want, strict=True)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)


def check(fn, *args, tolerance=1e-5, **options):
    """Asserts that `fn(*args)` is the same compiled as under `tf.function`, and returns it."""
    got = compiled(fn, **options)(*args)
    shared = {
        name: value for name, value in options.items() if name not in ("backend", "fallback", "_compiler")
    }
    assert_same(got, tf.function(fn, **shared)(*args), tolerance)
    return got


def check_program(program, tolerance=1e-5, reference=tf.function, **options):
    """The same for `program(jit)`, which decorates with `jit` and does its own calling."""
    assert_same(program(functools.partial(compiled, **options)), program(reference), tolerance)


def line_of(fn, text):
    """How a message names the first line of `fn` that holds `text`."""
    lines, first = inspect.getsourcelines(fn)
    offset = next(index for index, line in enumerate(lines) if text in line)
    return f'{os.path.basename(inspect.getsourcefile(inspect.unwrap(fn)))}", line {first + offset},'


def run_python(script, *args, timeout=300, **environment):
    """Runs a script file's text in a new interpreter that finds this tensorspool, and returns the process."""
    path = str(pathlib.Path(tensorspool.__file__).parents[1])
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, args)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    return process
