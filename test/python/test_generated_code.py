"""Cases at the edges of generated code's inline forms."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import check, compiled

from tensorspool import _core


@pytest.mark.parametrize("divide", [tf.math.floordiv, tf.math.floormod])
def test_integer_division_of_part_of_a_row(divide):
    def part(numerators, divisors, count):
        return divide(numerators, divisors)[:, :count]

    check(part, tf.reshape(tf.range(-800, 800), [100, 16]), tf.range(1, 17), tf.constant(3))


@pytest.mark.parametrize(
    ("other", "known"), [(1, True), (1, False), ([[1], [2]], True), ([[1], [2]], False), ([1, 2, 3], True)]
)
def test_equality_operators_broadcast_or_give_a_scalar(other, known):
    def compare(x, y):
        return x == y, x != y

    signature = [tf.TensorSpec([None] * np.ndim(value), tf.int32) for value in ([1, 2], other)]
    check(compare, tf.constant([1, 2]), tf.constant(other), input_signature=None if known else signature)


def test_equality_operators_allocate_nothing_in_a_loop():
    @compiled
    def count_threes(values):
        count = 0
        for value in values:
            count += tf.cast(value == 3, tf.int32)
        return count

    values = tf.range(1000) % 4
    count_threes(values)
    before = _core.counters()["allocations"]
    assert count_threes(values) == 250
    assert _core.counters()["allocations"] - before < 50
