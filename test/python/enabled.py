"""What the tests of `enable()` share."""

import tensorflow as tf
from comparing import assert_same

import tensorspool


def smooth(x):
    return tf.scan(lambda level, value: 0.9 * level + value, x)


def check_enabled(program, calls=None, tolerance=1e-5, **options):
    """Asserts that `program()` gives the same with and without `enable()`, and returns the report."""
    want = program()
    with tensorspool.enable(**options), tensorspool.profile() as profile:
        got = program()
    assert_same(got, want, tolerance)
    assert profile.calls > 0 if calls is None else profile.calls == calls, profile
    return str(profile)


def many_small_ops(x):
    for step in range(30):
        x = tf.tanh(x * 0.9 + step)
    return x
