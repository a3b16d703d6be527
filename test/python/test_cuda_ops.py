"""Ops that a GPU's kernel does in another way than the CPU."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal
from on_gpu import activity, check, needs_gpu

pytestmark = needs_gpu


@pytest.mark.parametrize(("width", "k"), [(5, 5), (12, 2), (70, 70), (300, 3)])
@pytest.mark.parametrize("dtype", [tf.float32, tf.int64])
def test_the_greatest_elements_come_in_order_and_equal_ones_by_index(width, k, dtype):
    def ranked(x):
        first = tf.zeros([6, k], dtype), tf.zeros([6, k], tf.int32)
        return tf.scan(lambda best, step: tuple(tf.math.top_k(step + best[0][:, :1], k)), x, first)

    check(ranked, tf.cast(tf.round(3 * normal(0, 2, 6, width)), dtype), how="for each row", tolerance=0)


def test_nan_is_ranked_as_on_the_cpu():
    def order(x):
        return tf.map_fn(lambda row: tf.math.top_k(row, 6).indices, x, tf.int32)

    x = tf.constant(np.random.default_rng(0).choice(np.float32([np.nan, -np.inf, -0.0, 0, 1]), [40, 6]))
    with activity() as counts:
        assert_same(compiled(order, device="cuda")(x), compiled(order)(x))
    assert counts["launches"] == 1


def by_segments(x, places):
    for step in tf.range(3):
        x = (
            x / 2
            + tf.gather(tf.math.unsorted_segment_sum(x, places[step, :, 0] - 1, 3), places[step, :, 1]) / 99
        )
    return x


def by_coordinates(x, places):
    for step in tf.range(3):
        x = x / 2 + tf.gather_nd(x, places[step])[:, None]
    return x


@pytest.mark.parametrize("rows", [100, 1500])
@pytest.mark.parametrize("fn", [by_segments, by_coordinates])
def test_rows_that_meet_through_indices(fn, rows):
    x, places = normal(0, rows, 3), np.random.default_rng(0).integers(0, 3, [3, rows, 2])
    check(fn, x, tf.constant(places), how="where rows meet", tolerance=1e-4)
    places[1, 7, 0] = rows
    messages = []
    for device in ("cpu", "cuda"):
        with pytest.raises(tf.errors.InvalidArgumentError) as raised:
            compiled(fn, device=device)(x, tf.constant(places))
        messages.append(raised.value.message)
    assert messages[0] == messages[1]


@pytest.mark.parametrize("side", [20, 60])
def test_running_sums_are_shared_out_by_lines(side):
    def integrate(x):
        for _ in tf.range(2):
            x = tf.cumsum(tf.cumsum(x, 0), 1, exclusive=True, reverse=True) / side
        return x

    check(integrate, normal(0, side, side), how="where rows meet")


def test_a_gather_from_an_unstacked_tensor():
    def pairs(x, sequence):
        array = tf.TensorArray(tf.float32, 5).unstack(sequence)
        for step in tf.range(4):
            x = tf.sin(x) + tf.reduce_prod(array.gather([step + 1, step]), 0)
        return x

    check(pairs, normal(0, 80), normal(1, 5, 80), how="a thread for each row")
