"""What the text of a generated program may use."""

import functools
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

__all__ = [
    "Argument",
    "as_dense",
    "deserialized",
    "digest",
    "exchange_in_callback",
    "gradients",
    "jumping_loop",
    "loop",
    "narrowed",
    "serialized",
    "sparse",
    "tally",
    "tf",
]


@dataclass
class Argument:
    dtype: str
    shape: list
    seed: int = 0
    value: object = None  # Instead of random values.
    signature: object = "static"  # The shape that tracing sees, or "variable".

    def array(self):
        if self.value is not None:
            return np.array(self.value, self.dtype)
        # Floats are multiples of 1/8, so that their sums are exact.
        numbers = np.asarray(np.random.default_rng(self.seed).integers(-16, 17, self.shape))
        if self.dtype == "bool":
            return np.asarray(numbers > 0)
        if "complex" in self.dtype:
            numbers = numbers + 1j * (numbers * 7 % 33 - 16)
        return np.asarray(
            numbers if "int" in self.dtype else numbers / 8, tf.as_dtype(self.dtype).as_numpy_dtype
        )

    def spec(self):
        return tf.TensorSpec(self.shape if self.signature == "static" else self.signature, self.dtype)


def loop(trips, body, *state):
    """tf.while_loop over a counter. Tensors keep the static shapes that they enter with."""

    def step(i, *old):
        return i + 1, *with_shapes(body(i, *old), old)

    return tf.while_loop(lambda i, *_: i < trips, step, (tf.constant(0), *state))[1:]


def _jumping_loop(trips, period, body, state):
    for i in tf.range(trips):
        if i % period == 1:
            continue
        stops, *new = body(i, *state)
        state = with_shapes(new, state)
        if stops:
            break
    return state


@functools.cache
def _converted(function):
    return tf.autograph.to_graph(function, recursive=False)


def jumping_loop(trips, period, body, *state):
    """A Python loop with `continue` and `break`, through AutoGraph. `body` first says whether to stop."""
    return _converted(_jumping_loop)(tf.convert_to_tensor(trips), period, body, state)


def exchange_in_callback(variable, value):
    """Python code gives the variable that value, and returns the one that it had."""

    def exchange(new):
        old = tf.constant(variable.numpy())
        variable.assign(new.numpy())
        return old

    # TensorFlow orders a callback and the uses of a variable only through such assignments.
    with tf.control_dependencies([variable.assign(variable.read_value(), read_value=False)]):
        old = tf.py_function(exchange, [tf.stop_gradient(value)], variable.dtype)
    with tf.control_dependencies([old]):
        variable.assign(variable.read_value())
    return tf.stop_gradient(tf.ensure_shape(old, variable.shape))


def tally(count):
    """Marks a program whose only variable is one of counts, so that threads may call it side by side."""
    return count + 1


def narrowed(x, dtype):
    """TensorFlow saturates whole vectors, and wraps the elements that are left over. Padding leaves none."""
    flat = tf.reshape(x, [-1])
    whole = tf.cast(tf.pad(flat, [[0, -tf.size(x) % 64]]), dtype)
    return tf.reshape(whole[: tf.size(x)], tf.shape(x))


def sparse(x, shape):
    return tf.sparse.from_dense(tf.nn.relu(tf.ensure_shape(x, shape)))


def serialized(tensor):
    return tf.io.serialize_sparse(tensor, out_type=tf.variant)


def deserialized(variants, dtype):
    return tf.SparseTensor(*tf.raw_ops.DeserializeSparse(serialized_sparse=variants, dtype=dtype))


def with_shapes(new, old):
    pairs = zip(new, old, strict=True)
    return tuple(x if isinstance(x, tf.TensorArray) else with_shape(x, like.shape) for x, like in pairs)


def with_shape(x, shape):
    return x if x.shape.is_subtype_of(shape) else tf.ensure_shape(x, shape)


def digest(x):
    """A float32 scalar that depends on each element and on its place."""
    if x.dtype.is_complex:
        x = tf.math.real(x) + tf.math.imag(x) / 2
    flat = tf.reshape(tf.cast(x, tf.float32), [-1])
    size = tf.size(flat)
    weights = tf.cast(tf.range(size) % 7 - 2, tf.float32)
    return tf.reduce_sum(flat * weights) / tf.sqrt(tf.cast(size + 1, tf.float32))


def as_dense(gradient, source):
    return tf.zeros_like(source) if gradient is None else tf.convert_to_tensor(gradient)


def gradients(function, *sources):
    """The results of function(), then the gradients of their digests."""
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = function()
        loss = sum(
            (digest(x) for x in results if x.dtype.is_floating or x.dtype.is_complex), tf.constant(0.0)
        )
    return [*results, *map(as_dense, tape.gradient(loss, sources), sources)]
