"""What the text of a generated program may use."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

__all__ = ["Argument", "as_dense", "digest", "gradients", "loop", "tf"]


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
        return np.asarray(numbers / 8 if "float" in self.dtype else numbers, self.dtype)

    def spec(self):
        return tf.TensorSpec(self.shape if self.signature == "static" else self.signature, self.dtype)


def loop(trips, body, *state):
    """tf.while_loop over a counter. Tensors keep the static shapes that they enter with."""

    def step(i, *old):
        pairs = zip(body(i, *old), old, strict=True)
        return i + 1, *(
            x if isinstance(x, tf.TensorArray) else with_shape(x, like.shape) for x, like in pairs
        )

    return tf.while_loop(lambda i, *_: i < trips, step, (tf.constant(0), *state))[1:]


def with_shape(x, shape):
    return x if x.shape.is_subtype_of(shape) else tf.ensure_shape(x, shape)


def digest(x):
    """A float32 scalar that depends on each element and on its place."""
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
        loss = sum((digest(x) for x in results if x.dtype.is_floating), tf.constant(0.0))
    return [*results, *map(as_dense, tape.gradient(loss, sources), sources)]
