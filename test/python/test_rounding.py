"""Generated code rounds where TensorFlow does. docs/accuracy.md states the rule."""

import itertools
import platform

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal

FLOATS = [np.float32, np.float64]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [[], [3], [1000]], ids=str)
def test_arithmetic_gives_tensorflows_bits(shape, dtype):
    def formulas(a, b, c):
        return tf.sqrt(c * c - a * a), a * b + c, c - a * b, a / 3 + b / 7, (a + 0.1) + 0.2, tf.square(a) - b

    a, b, c = (normal(seed, *shape, dtype=dtype) for seed in (0, 1, 0))
    assert_same(compiled(formulas)(a, b, c), formulas(a, b, c), tolerance=0)


def test_a_product_is_rounded_before_it_is_compared_or_summed():
    assert compiled(lambda x: tf.floor(x * 10 - 7))(tf.constant(0.7)) == 0
    x = normal(0, 500)
    sums = compiled(lambda x, y: tf.reduce_sum(x * y, 0))(tf.stack([x, x]), tf.stack([x, -x]))
    assert not sums.numpy().any()


def raises(function, *args):
    try:
        function(*args)
    except tf.errors.InvalidArgumentError:
        return True
    return False


@pytest.mark.parametrize("dtype", FLOATS)
def test_singular_matrices_are_refused_as_in_tensorflow(dtype):
    inverse, refused = compiled(tf.linalg.inv), 0
    for a, b, c, d in itertools.product(range(1, 10), repeat=4):
        if a * d == b * c:
            matrix = tf.constant([[a, b], [c, d]], dtype)
            refused += raises(inverse, matrix)
            assert raises(inverse, matrix) == raises(tf.linalg.inv, matrix), matrix
    assert refused > 100


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", [2, 3])
def test_cholesky_of_singular_matrices_fails_where_tensorflows_does(order, dtype):
    root = compiled(tf.linalg.cholesky)
    for factor in np.random.default_rng(0).integers(1, 9, (60, order, order - 1)):
        matrix = tf.constant(factor @ factor.T, dtype)
        # After a failure, TensorFlow leaves the upper triangle uninitialised.
        assert_same(root(matrix), np.tril(tf.linalg.cholesky(matrix)), tolerance=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_solve_of_one_equation_gives_tensorflows_bits(dtype):
    def solves(a, b):
        return tf.linalg.solve(a, b), tf.linalg.triangular_solve(a, b)

    ours = compiled(solves)
    for value, columns in itertools.product(range(40, 60), (1, 2)):
        a, b = tf.constant([[value]], dtype), tf.constant([[value] * columns], dtype)
        assert_same(ours(a, b), solves(a, b), tolerance=0)


@pytest.mark.parametrize("cpu", ["", "x86-64"] if platform.machine() == "x86_64" else [""])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("known", [True, False])
def test_long_sums_do_not_drift(known, dtype, cpu):
    def sums(x):
        wide = tf.reshape(x, [-1, 40])
        return tf.reduce_sum(x), tf.reduce_sum(x, 0), tf.reduce_sum(wide, 0), tf.reduce_sum(wide[:, 1:])

    x = np.full((1_000_000, 2), 0.1, dtype)
    signature = [tf.TensorSpec(x.shape if known else [None, None], dtype)]
    ours = compiled(sums, input_signature=signature, _compiler={"cpu": cpu})
    for got, terms in zip(ours(x), (2_000_000, 1_000_000, 50_000, 1_950_000), strict=True):
        np.testing.assert_allclose(got, float(x[0, 0]) * terms, rtol=64 * np.finfo(dtype).eps)
    x[1000, 1] = np.inf
    assert ours(x)[0] == np.inf


@pytest.mark.parametrize("shape", [[1001], [1, 70], [7, 70], [2, 5, 9]], ids=str)
@pytest.mark.parametrize("known", [True, False])
def test_running_sums_give_tensorflows_bits(shape, known):
    def sums(x):
        return [tf.cumsum(x * 3, -1, *flags) for flags in itertools.product([False, True], repeat=2)]

    x, signature = normal(0, *shape), [tf.TensorSpec(shape if known else [None] * len(shape))]
    assert_same(compiled(sums, input_signature=signature)(x), sums(x), tolerance=0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("copies", [1, 13])
def test_positions_of_extremes_among_the_last_numbers(copies, dtype):
    def positions(x):
        return [find(*where) for find in (tf.argmax, tf.argmin) for where in ((x, 1), (tf.transpose(x), 0))]

    last = tf.as_dtype(dtype).max
    rows = list(itertools.product([np.nan, np.inf, -np.inf, last, -last, 0.0, -0.0], repeat=3))
    x = tf.constant(np.repeat(np.array(rows, dtype), copies, 1))
    assert_same(compiled(positions)(x), positions(x))
