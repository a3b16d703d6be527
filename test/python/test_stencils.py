"""Convolutions and pooling with few channels, rolls and pads, which generated code computes itself."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, compiled, normal

from tensorspool import _core


def with_gradients(function):
    def call(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = function(*inputs)
            loss = tf.reduce_sum(tf.sin(result))
        return result, tape.gradient(loss, inputs)

    return call


def signature(images, known):
    return tf.TensorSpec(images.shape if known else [None] * (images.shape.rank - 1) + [images.shape[-1]])


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("images", "window", "strides", "padding"),
    [
        ([2, 9, 21, 1], [3, 3, 1, 1], 1, "SAME"),
        ([1, 1, 4, 1], [1, 2, 1, 1], 1, "VALID"),
        ([1, 1, 150, 1], [1, 40, 1, 1], 1, "SAME"),
        ([2, 10, 37, 1], [3, 4, 1, 1], 2, "SAME"),
        ([2, 10, 38, 3], [3, 3, 3, 2], [1, 3], "VALID"),
        ([1, 7, 70, 2], [2, 3, 2, 1], 1, [[0, 0], [1, 0], [2, 1], [0, 0]]),
        ([1, 4, 5, 17, 1], [3, 3, 3, 1, 1], [1] * 5, "SAME"),
    ],
    ids=str,
)
def test_convolutions_and_their_gradients(images, window, strides, padding, known):
    convolve = tf.nn.conv2d if len(images) == 4 else tf.nn.conv3d
    x, w = normal(0, *images), normal(1, *window) / 4
    function = with_gradients(lambda x, w: convolve(x, w, strides, padding))
    check(function, x, w, input_signature=[signature(x, known), tf.TensorSpec(window)])


def test_dilated_and_depthwise_convolutions():
    x, w = normal(0, 2, 9, 19, 3), normal(1, 3, 3, 3, 1) / 4
    check(with_gradients(lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME")), x, w)
    check(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME", dilations=[2, 3]), x, w)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("channels", "size", "strides", "padding"), [(1, 3, 1, "SAME"), (3, 2, 2, "VALID"), (2, 3, 2, "SAME")]
)
def test_pooling_and_its_gradient(channels, size, strides, padding, known):
    def pools(x):
        return tf.nn.avg_pool2d(x, size, strides, padding) + tf.nn.max_pool2d(x, size, strides, padding)

    x = normal(0, 2, 7, 36, channels)
    check(with_gradients(pools), x, input_signature=[signature(x, known)])


def test_a_window_that_does_not_fit_is_an_error():
    convolve = compiled(
        lambda x: tf.nn.conv2d(x, tf.ones([5, 5, 1, 1]), 1, "VALID"),
        input_signature=[tf.TensorSpec([1, None, None, 1])],
    )
    assert convolve(tf.ones([1, 4, 9, 1])).shape == [1, 0, 5, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="would be negative"):
        convolve(tf.ones([1, 3, 9, 1]))


def test_a_wave_allocates_nothing_at_each_step():
    @compiled
    def wave(now, steps):
        for _ in tf.range(steps):
            now += 0.01 * tf.nn.conv2d(now[None, ..., None], tf.ones([3, 3, 1, 1]), 1, "SAME")[0, ..., 0]
        return now

    args = normal(0, 40, 40), tf.constant(200)
    wave(*args)
    before = _core.counters()["allocations"]
    wave(*args)
    assert _core.counters()["allocations"] - before < 20


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_rolls_and_pads_inside_formulas(dtype):
    def stencils(x, shift):
        rolls = sum(tf.roll(x, by, axis) for by in (1, -1, shift) for axis in (0, 1)) - tf.roll(
            x, [3, -70], [0, 1]
        )
        pads = tf.pad(x[1:, 9:], [[1, 0], [2, 7]], constant_values=3) + tf.pad(x[:, :1], [[0, 0], [40, 34]])
        slopes = with_gradients(lambda x: x[2:, 1:-1] + x[1:-1, :-2] * x[5, 2:] + x[:-2, 3, None])(x)
        others = (
            tf.transpose(tf.roll(x, 5, 1) + 1),
            (tf.roll(x, 6, 1) * 2)[:, ::-3],
            (tf.pad(x, [[0, 1], [3, 0]]) - 1)[:, ::2],
        )
        return rolls, pads, slopes, others

    x, ours = normal(0, 66, 75, dtype=dtype), compiled(stencils)
    for shift in tf.constant([0, 7, -38]):
        assert_same(ours(x, shift), stencils(x, shift))
