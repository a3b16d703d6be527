"""Checks, formatting and optional values."""

import numpy as np
import tensorflow as tf
from harness import Many, fails, floats, integers, op, row

REALS = np.array([0.1, -0.0, 1e-7, 123456789.0, 1 / 3, 100000.0, 1e6, np.inf, np.nan])


def formatted(summarize=3):
    return lambda x: tf.strings.format("<{}>", [x], summarize=summarize)


def asserted(summarize=3):
    def call(condition, *data):
        with tf.control_dependencies([op("Assert", summarize=summarize)(condition, list(data))]):
            return tf.identity(condition)

    return call


def printed(text):
    op("PrintV2", end="")(text)
    return text


CHECKS = [
    row(asserted(), True, floats(2)),
    fails(asserted(), False, b"why", 7, [1.5, 2.0], message="assertion failed: [why] [7] [1.5 2]"),
    fails(asserted(), False, [[1, 2], [3, 4]], [1, 2, 3, 4], message="[[1 2][3...]...] [1 2 3...]"),
    *(row(op(name, message="m"), floats(3)) for name in ("CheckNumerics", "CheckNumericsV2")),
    fails(op("CheckNumerics", message="m"), [np.nan, -np.inf], message="m : Tensor had Inf and NaN values"),
    fails(op("CheckNumericsV2", message="m"), [np.nan, -np.inf, np.inf], message="-Inf, +Inf, and NaN"),
    *(row(formatted(-1), REALS.astype(d)) for d in (np.float32, np.float64)),
    *(row(formatted(), floats(3, dtype=d)) for d in (tf.float16, tf.bfloat16)),
    *(row(formatted(), integers(*shape)) for shape in [(), (6,), (7,), (0,), (2, 0), (7, 8), (2, 7, 2)]),
    *(row(formatted(count), integers(3, 4)) for count in (0, 1)),
    *(row(formatted(), x) for x in ([True, False], np.int8(-3), np.uint64(2**63), b"a", ['é"\n\x01', ""])),
    row(op("StringFormat", template="%s and %s."), Many(1, [2.5])),
    row(printed, b""),
]


def unwrapped(optional, shapes=(None, None)):
    return op("OptionalGetValue", output_types=[tf.float32, tf.int32], output_shapes=shapes)(optional)


def wrapped(*values):
    return op("OptionalFromValue")(list(values))


def none():
    return op("OptionalNone")()


def has_value(optional):
    return op("OptionalHasValue")(optional)


def gradient_of_branch(x, flag):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.cond(flag, lambda: tf.sin(x * x), lambda: tf.exp(-x) * x)
    return tape.gradient(y, x)


OPTIONALS = [
    row(lambda *values: unwrapped(wrapped(*values)), floats(2), 3),
    row(lambda x: (has_value(wrapped(x)), has_value(none()), has_value(tf.add_n([none(), none()]))), 1),
    row(lambda *values: unwrapped(op("ZerosLike")(wrapped(*values))), floats(2), 3),
    row(lambda x, y: unwrapped(tf.add_n([wrapped(x, y), wrapped(x * x, y)])), floats(2), 3),
    fails(lambda: unwrapped(none())),
    fails(lambda *values: unwrapped(wrapped(*values)), 3, floats(2)),
    fails(lambda *values: unwrapped(wrapped(*values), [[3], []]), floats(2), 3),
    fails(lambda x: has_value(tf.add_n([wrapped(x), none()])), 1),
    *(row(gradient_of_branch, floats(3), flag, graph=True) for flag in (True, False)),
    row(lambda: tf.shape(op("FakeParam", dtype=tf.float32, shape=[2, 3])())),
]

ROWS = CHECKS + OPTIONALS
