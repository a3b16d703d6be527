"""Cases at the edges of generated code's inline forms."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import check, compiled, normal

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


@pytest.mark.parametrize("shape", [[], [1], [3], [2, 2], [5], [16], [3, 9], [40]], ids=str)
def test_few_random_numbers_are_tensorflows(shape):
    def draw(seed, counter, least):
        key = tf.constant([2**63 + 5], tf.uint64)
        draws = [
            tf.random.split(seed),
            tf.raw_ops.StatelessRandomUniform(shape=tf.constant(shape, tf.int32), seed=seed),
            tf.raw_ops.StatelessRandomUniformV2(
                shape=tf.constant(shape, tf.int32), key=key, counter=counter, alg=1
            ),
        ]
        for dtype in tf.float32, tf.float64:
            draws.append(tf.random.stateless_uniform(shape, seed, dtype=dtype))
            draws.append(tf.random.stateless_normal(shape, tf.cast(seed, tf.int64) * 2**31, dtype=dtype))
        for dtype in tf.int32, tf.int64:
            draws.append(tf.random.stateless_uniform(shape, seed, tf.cast(least, dtype), 2**31 - 1, dtype))
            draws.append(tf.random.stateless_uniform(shape, seed, None, None, dtype))
        return draws

    about_to_carry = tf.constant([2**64 - 2, 7], tf.uint64)
    check(draw, tf.constant([-3, 11]), about_to_carry, tf.constant(-9), tolerance=1e-6)


def test_an_empty_range_of_random_integers_is_an_error():
    draw = compiled(lambda limit: tf.random.stateless_uniform([2], [1, 2], 3, limit, tf.int32))
    with pytest.raises(tf.errors.InvalidArgumentError, match="minval < maxval"):
        draw(tf.constant(3))


@pytest.mark.parametrize("shape", [[3], [5, 6], [20, 33], [0, 4], [4, 0]], ids=str)
@pytest.mark.parametrize("known", [True, False])
def test_roll(shape, known):
    def rolls(x, shift):
        return [tf.roll(x + 1, by, axis) for by in (shift, -shift, 0, 1, -41) for axis in (0, -1)]

    signature = None if known else [tf.TensorSpec([None] * len(shape)), tf.TensorSpec([], tf.int32)]
    check(rolls, normal(0, *shape), tf.constant(7), input_signature=signature)


@pytest.mark.parametrize("shape", [[], [2], [7], [100]], ids=str)
def test_functions_from_the_c_library(shape):
    def apply(x, y):
        return tf.atan2(x, y), [f(x) for f in (tf.tan, tf.asin, tf.acos, tf.atan, tf.sinh, tf.cosh)]

    check(apply, normal(0, *shape), normal(1, *shape))


@pytest.mark.parametrize("length", [0, 1, 2, 7, 64])
@pytest.mark.parametrize("side", ["left", "right"])
def test_many_searches_in_sorted_and_unsorted_rows(length, side):
    rows, sought = tf.round(3 * normal(0, 3, length)), tf.round(4 * normal(1, 3, 37))
    for given in (rows, tf.sort(rows)):
        check(lambda x, y: tf.searchsorted(x, y, side), given, sought)


def test_a_vector_that_spans_equal_rows():
    def repeated(row):
        rows = tf.stack([row * 2] * 4)
        return tf.sin(rows), tf.reshape(rows, [-1]) + 1, tf.reshape(rows, [5, 4]) + 1

    check(repeated, normal(0, 5))
