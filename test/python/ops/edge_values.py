"""Values at which arithmetic tends to go wrong, for the tables of ops that compute."""

import numpy as np
import tensorflow as tf
from harness import op

FLOATS = (tf.float32, tf.float64)
HALVES = (tf.float16, tf.bfloat16)
COMPLEXES = (tf.complex64, tf.complex128)
SIGNED = (tf.int32, tf.int64, tf.int8, tf.int16)
UNSIGNED = (tf.uint8, tf.uint16, tf.uint32, tf.uint64)


def array(values, dtype=tf.float32):
    return np.array(values, dtype.as_numpy_dtype)


def edges(dtype):
    if dtype.is_integer:
        return array(sorted({dtype.min, dtype.max, 0, 1, 2, 7} | ({-1, -3} if dtype.min else set())), dtype)
    return array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -3], dtype)


def edge_pairs(dtype, divisors=False):
    """A column and a row that broadcast to every pair of edge values."""
    values = edges(dtype)
    return values[:, None], values[values != 0] if divisors and dtype.is_integer else values


def each_op(*names):
    """Several ops of the same inputs as one function, which keeps a table quick."""
    functions = [op(name) for name in names]

    def call(*inputs):
        return [each(*inputs) for each in functions]

    call.__name__ = "/".join(names)
    return call


def with_gradients(function):
    """Also returns the gradients of a weighted sum of the result."""

    def call(*inputs):
        watched = [each for each in inputs if each.dtype.is_floating or each.dtype.is_complex]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            result = function(*inputs)
        weights = tf.reshape(tf.cast(tf.range(tf.size(result)) % 5 - 2, result.dtype), tf.shape(result))
        return result, [tf.convert_to_tensor(each) for each in tape.gradient(result, watched, weights)]

    call.__name__ = f"gradients of {function.__name__}"
    return call
