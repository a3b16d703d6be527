"""Loops over batches that are large enough for an accelerator. `batched_jax.py` has the same ones."""

import numpy as np
import tensorflow as tf


def oscillators(start, steps):
    path = tf.TensorArray(tf.float32, size=steps)
    x, v = start[0], start[1]
    for i in tf.range(steps):
        v += 0.02 * ((1 - x * x) * v - x)
        x += 0.02 * v
        path = path.write(i, x)
    return tf.reduce_mean(tf.square(path.stack()), 0)


def recurrence(tokens, embedding, mix):
    states = tf.TensorArray(tf.float32, size=tf.shape(tokens)[0])
    h = tf.zeros([tokens.shape[1], mix.shape[0]])
    for t in tf.range(tf.shape(tokens)[0]):
        h = tf.tanh(h @ mix + tf.gather(embedding, tokens[t]))
        states = states.write(t, h)
    return tf.reduce_max(states.stack(), 0)


def relaxation(grids, tolerance):
    changes = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    change = tf.constant(np.inf)
    while change > tolerance:
        smoother = 0.45 * grids + 0.25 * (tf.roll(grids, 1, 1) + tf.roll(grids, -1, 1))
        each = tf.reduce_max(tf.abs(smoother - grids), 1)
        grids, change, changes = smoother, tf.reduce_max(each), changes.write(changes.size(), each)
    return changes.stack()


def inputs() -> dict[str, dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    tokens = rng.integers(1000, size=(128, 256), dtype=np.int32)
    return {
        "oscillators": {"start": normal(2, 65_536), "steps": np.int32(256)},
        "recurrence": {"tokens": tokens, "embedding": normal(1000, 256), "mix": normal(256, 256) / 32},
        "relaxation": {"grids": normal(512, 1024), "tolerance": np.float32(1e-4)},
    }
