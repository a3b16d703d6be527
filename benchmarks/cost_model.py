#!/usr/bin/env python3
"""Checks what `enable()` chooses to compile against the clock, and prints a Markdown table.

Each loop is timed in TensorFlow and as `enable(wait=True)` compiles it. Exits with 1 if plain `enable()`
takes one that is clearly slower.
"""

import functools
import sys
import timeit
from collections.abc import Callable

import tensorflow as tf
from report import table

import tensorspool

SIZES = 8, 64, 256, 768
#: Compiled code is clearly slower if TensorFlow takes less than this share of its time.
LEAST_GAIN = 0.85


def in_channels(x: tf.Tensor, convolve: Callable[..., tf.Tensor], filters: tf.Tensor) -> tf.Tensor:
    return tf.reshape(convolve(tf.reshape(x, [1, len(x), -1, 8]), filters, [1] * 4, "SAME"), x.shape)


STEPS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "elementwise": lambda x: tf.tanh(0.9 * x + 0.1),
    "dense layer": lambda x: tf.tanh(x @ x),
    "softmax": lambda x: tf.nn.softmax(x + x),
    "transpose": lambda x: tf.transpose(x) + x,
    "convolution": lambda x: tf.nn.conv2d(x[None, ..., None], tf.ones([3, 3, 1, 1]) / 9, 1, "SAME")[
        0, ..., 0
    ],
    "convolution of 8 channels": lambda x: in_channels(x, tf.nn.conv2d, tf.ones([3, 3, 8, 8]) / 72),
    "depthwise convolution": lambda x: in_channels(x, tf.nn.depthwise_conv2d, tf.ones([3, 3, 8, 1]) / 9),
    "batch of small products": lambda x: tf.reshape(tf.tanh((y := tf.reshape(x, [-1, 8, 8])) @ y), x.shape),
    "gather": lambda x: tf.gather(x, tf.argmax(x, 0)),
    "cumsum": lambda x: tf.cumsum(x, 1) / x.shape[1],
    "sort": lambda x: tf.sort(-x),
    "Cholesky": lambda x: tf.linalg.cholesky(tf.matmul(x, x, transpose_b=True) + tf.eye(len(x))) / len(x),
}


def seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=8))


def compare(step: Callable[[tf.Tensor], tf.Tensor], size: int) -> tuple[bool, float]:
    """Whether `enable()` compiles the loop, and how many times as fast it then is."""
    loop = tf.function(
        lambda x, steps: tf.while_loop(lambda _: True, lambda x: [step(x)], [x], maximum_iterations=steps)
    )
    call = functools.partial(
        loop, tf.random.stateless_uniform([size, size], [1, 2]) / size, tf.constant(max(10, 1500 // size))
    )
    plain = seconds(call)
    with tensorspool.enable(wait=True):
        compiled = seconds(call)
    with tensorspool.enable(), tensorspool.profile() as profile:
        call()
    return profile.calls > 0, plain / compiled


def main() -> int:
    found = {name: [compare(step, size) for size in SIZES] for name, step in STEPS.items()}
    rows = [
        [name, *(f"{gain:.2f}" + ("" if taken else ", left") for taken, gain in row)]
        for name, row in found.items()
    ]
    print(table(["Speed-up of a step on n x n", *map(str, SIZES)], rows))
    return any(taken and gain < LEAST_GAIN for row in found.values() for taken, gain in row)


if __name__ == "__main__":
    sys.exit(main())
