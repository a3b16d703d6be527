"""Ops for which XLA alone has other values or fewer errors than TensorFlow's kernels."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, compiled, normal

import tensorspool

ops = tf.raw_ops
xla = functools.partial(compiled, backend="xla")
NAN, INF, LARGEST = np.nan, np.inf, 2**31 - 1


def sparse(indices):
    return ops.SparseToDense(
        sparse_indices=indices, output_shape=[2, 3], sparse_values=1.0, default_value=0.0
    )


def solve(a):
    return tf.linalg.solve(a, tf.ones_like(a)[..., :1])


#: A function, an argument that TensorFlow takes, and some that it rejects.
CHECKED = {
    "pow": (lambda n: tf.pow(2, n), [0, 3], [1, -1]),
    "inverse": (tf.linalg.inv, [[1.0, 2], [3, 4]], [[1.0, 2], [2, 4]], [[NAN, 2], [2, 4]]),
    "solve": (solve, [[0.0, 2], [3, 4]], [[1.0, 2], [3, 6]], [[0.0, 1], [0, 2]]),
    "batch of solves": (solve, [[[2.0]], [[3.0]]], [[[2.0]], [[0.0]]]),
    "larger solve": (solve, np.eye(3)[::-1], np.array([[1.0, 2, 5], [3, 6, 15], [7, 1, 2]])),
    "eigh": (tf.linalg.eigvalsh, [[2.0, NAN], [1, 3]], [[NAN, 1], [1, 3]]),
    "reverse_sequence": (lambda n: tf.reverse_sequence([[1.0, 2.0]], n, 1, 0), [2], [3], [-1]),
    "bincount": (
        lambda x: tf.math.bincount(x, minlength=3, maxlength=3),
        [[0, 1], [1, 7]],
        [[-1, 1], [0, 0]],
    ),
    "dense bincount": (lambda x: tf.math.bincount(x, maxlength=3, axis=-1), [[0, 1]], [[-1, 1]]),
    "band_part": (lambda n: tf.linalg.band_part(tf.ones([2, 3]), n[0], n[1]), [2, -5], [3, 0], [0, 4]),
    "permutation": (tf.math.invert_permutation, [*range(39, -1, -1)], [0] * 40, [*range(1, 41)]),
    "sparse": (sparse, [[0, 2], [1, 0]], [[0, 3], [1, 1]], [[1, 0], [0, 2]], [[1, 0], [1, 0]]),
    "random integers": (lambda n: tf.random.uniform([2], 3, n, tf.int32), 4, 3),
}


@pytest.mark.parametrize("name", CHECKED)
def test_values_that_tensorflow_rejects(name):
    fn, *values = CHECKED[name]
    good, *bad = map(tf.constant, values)
    ours, plain = xla(fn, autograph=False), tf.function(fn, autograph=False)
    assert_same(ours(good), plain(good))
    for argument in bad:
        for function in plain, ours:
            with pytest.raises(tf.errors.InvalidArgumentError):
                function(argument)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, y: ops.TanhGrad(y=x, dy=y),
        lambda x, y: ops.LowerBound(sorted_inputs=x, values=y),
        lambda x, y: ops.GatherV2(params=x, indices=tf.zeros_like(y, tf.int32), axis=1, batch_dims=1),
    ],
)
def test_shapes_that_xla_would_broadcast(fn):
    for jit in tf.function, xla:
        with pytest.raises(tf.errors.InvalidArgumentError):
            jit(fn, input_signature=[tf.TensorSpec([None, 3])] * 2)(normal(0, 2, 3), normal(1, 1, 3))


@pytest.mark.parametrize(
    "fn, value",
    [
        (lambda x: tf.linalg.svd(x, compute_uv=False), [[NAN, 1], [1, 3]]),
        (lambda x: tf.quantization.quantize_and_dequantize_v2(x, x[0], x[1], range_given=True), [1.0, 0.0]),
        (lambda ends: tf.range(ends[0], ends[1], 10**9), [-2 * 10**9, 2 * 10**9]),
    ],
)
def test_what_xla_would_get_wrong_is_refused(fn, value):
    with pytest.raises(tensorspool.UnsupportedError):
        xla(fn)(tf.constant(value))


def test_padding_is_not_checked():
    check(lambda x, n: 2 ** x[:n], tf.constant([3, 1, -1]), tf.constant(2), backend="xla")


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.complex64])
@pytest.mark.parametrize("shape", [(2, 3, 7, 7), (0, 2, 2)])
def test_linear_systems(dtype, shape):
    def both(a, b):
        return tf.linalg.solve(a, b, adjoint=True), tf.linalg.inv(a)

    a, b = tf.cast(normal(0, *shape), dtype), tf.cast(normal(1, *shape[:-1], 2), dtype)
    if dtype.is_complex:
        a += 1j * tf.cast(normal(2, *shape), dtype)
    check(both, a, b, backend="xla", tolerance=1e-11 if dtype == tf.float64 else 1e-4)


def test_nan_goes_where_it_does_in_tensorflow():
    def spread(x):
        return (
            [tf.maximum(x, 0.0), tf.minimum(0.0, x), tf.nn.relu(x), tf.nn.relu6(x)],
            [tf.reduce_max(x, 1), tf.reduce_min(x, 1, keepdims=True), tf.argmax(x, 1), tf.argmin(x, 1)],
            ops.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=2.0),
        )

    rows = [[1, NAN, 3], [NAN, 2, 1], [1, 2, NAN], [NAN, NAN, NAN], [-INF, NAN, INF], [3, 1, 2]]
    check(spread, tf.constant(rows), backend="xla")


def test_a_failed_cholesky_factor_has_no_numbers():
    matrices = tf.constant([[[1.0, 0], [0, -1]], [[4.0, 2], [2, 2]]])
    check(lambda a: tf.linalg.band_part(tf.linalg.cholesky(a), -1, 0), matrices, backend="xla")


def test_integers_at_their_ends():
    def extremes(x, counts):
        shifts = tf.bitwise.left_shift(3, counts), tf.bitwise.right_shift(x[0], counts)
        return tf.reduce_mean(x), shifts, tf.range(0, x[0], 2**30), counts[: counts[1] : LARGEST]

    check(extremes, tf.constant([LARGEST, LARGEST]), tf.constant([-1, 3, 40]), backend="xla")


@pytest.mark.parametrize("dtype", [tf.int8, tf.int32, tf.int64])
def test_large_exponents(dtype):
    exponents = tf.constant([64, 64, 70, 0, dtype.max], dtype)
    check(tf.pow, tf.constant([0, 2, 3, 0, -3], dtype), exponents, backend="xla")


def test_floor_division_by_a_constant():
    check(lambda x: x // 41.0, tf.constant([41.0, 82.0, NAN]), backend="xla")


def test_zeros_of_both_signs_keep_their_order():
    def ranked(x):
        return tf.math.top_k(x, 3).indices, tf.argsort(x), 1 / tf.sort(x)

    check(ranked, tf.constant([[-0.0, 0, -1, 0], [0, 2, -0.0, 1]]), backend="xla")


def test_a_large_unsigned_constant_is_not_negative():
    def widen(flag):
        number = tf.cond(flag, lambda: tf.constant(2**32 - 1, tf.uint32), lambda: tf.constant(5, tf.uint32))
        return tf.maximum(tf.cast(number, tf.int64), 100)

    check(widen, tf.constant(True), backend="xla")


def test_where_sees_imaginary_parts():
    check(tf.where, tf.constant([0j, 1j, 1 + 0j]), backend="xla")


def test_a_condition_that_repeats_its_parts():
    def count(limit):
        def more(i):
            verdict = i < limit
            for _ in range(60):
                verdict &= verdict
            return verdict

        return tf.while_loop(more, lambda i: [i + 1], [0])

    assert xla(count)(tf.constant(3))[0] == 3
