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
    "quantize": (
        lambda x: tf.quantization.quantize_and_dequantize_v2(x, x[0], x[1], range_given=True),
        [-1.0, 2.0, 0.3, 7.0],
        [1.0, 0.0, 0.3, 7.0],
    ),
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
            tf.math.divide_no_nan(x, [0.0, 0.0, 3.0]),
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


def check_exactly(fn, *args):
    """Eager ops are the reference, as Grappler simplifies formulas too."""
    for ours, theirs in zip(xla(fn)(*args), fn(*args), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_each_op_rounds_its_result():
    def formulas(c, a, whole, mask):
        return [
            tf.sqrt(c * c - a * a),
            tf.square(c) - tf.square(a),
            tf.reduce_sum(tf.stack([c, -a]) * c, 0),
            tf.abs(c * c) - a * a * 1.0,
            tf.reduce_prod(tf.stack([c, c]), 0) - tf.einsum("i,i->i", a, a),
            tf.floor(whole * 0.1 * 10.0 - 7.0),
            whole * 41.0 / 41.0,
            tf.math.log(tf.exp(c + 100.0)),
            c + 1e8 - 1e8,
            c / a / c * a > 1,
            tf.reduce_mean(tf.ones_like(c)[:41] + 0 * c[:41]),
            c / 0.0 * tf.cast(mask, tf.float32),
        ]

    x = tf.abs(normal(0, 500))
    check_exactly(formulas, x, x + 0, tf.range(500.0), x > 1)
    check(lambda x: tf.sqrt(x * x - (x / 1) ** 2), x, backend="xla", tolerance=0)


@pytest.mark.parametrize("shape, axis", [((4_000_001,), None), ((2, 1500, 1500), None), ((1_000_000, 2), 0)])
def test_long_sums_do_not_drift(shape, axis):
    means = xla(lambda x: tf.reduce_mean(tf.sqrt(x), axis))(tf.fill(shape, 0.49))
    np.testing.assert_allclose(means, 0.7, rtol=1e-5)


def test_nan_in_rankings_searches_and_pools():
    def ranked(x, edges):
        return [
            *tf.math.top_k(x[0], 2),
            *(tf.searchsorted(row, x[0], side) for side in ("left", "right") for row in (edges, x[0], x[1])),
            ops.Bucketize(input=x, boundaries=[1.0, 2.0]),
            tf.math.in_top_k([1, 1, 9], x, 2),
            tf.nn.max_pool1d(x[:, :, None], 2, 2, "VALID"),
        ]

    x = tf.constant([[1, 3, 2, NAN], [0, 5, 1, 2], [-INF, -INF, 1, 2]])
    check_exactly(ranked, x, tf.constant([1.0, 2, 2, 3, 7]))


def test_gradients_of_activations_at_their_edges():
    def gradients(dy, x):
        by_input = ops.ReluGrad, ops.Relu6Grad, ops.LeakyReluGrad, ops.SoftplusGrad, ops.SoftsignGrad
        by_output = ops.SqrtGrad, ops.RsqrtGrad, ops.ReciprocalGrad, ops.TanhGrad, ops.SigmoidGrad
        return (
            [op(gradients=dy, features=x) for op in by_input],
            [op(gradients=dy, outputs=x) for op in (ops.EluGrad, ops.SeluGrad)],
            [op(y=x, dy=dy) for op in by_output],
        )

    edges = np.float32([NAN, -INF, -1, 0, 2, 6, 7, INF])
    check(gradients, *map(tf.constant, np.meshgrid(edges, edges)), backend="xla")


def test_floats_that_do_not_fit_an_integer():
    def casts(x):
        dtypes = tf.int32, tf.uint32, tf.int64, tf.uint64
        return [tf.cast(part, dtype) for dtype in dtypes for part in (x[:3], x[3:6], x[6:])]

    check_exactly(casts, tf.constant([NAN, INF, -INF, 300.7, -1.5, 7e4, 3e9, 1e19, 3e19]))


def test_narrow_integers_saturate():
    """Whole vectors, as TensorFlow wraps in the tail of a tensor."""
    x = tf.repeat([NAN, INF, -INF, 300.7, -1.5, -129, 32768, 7e4, 3e9], 64)
    check_exactly(lambda x: [tf.cast(x, dtype) for dtype in (tf.int8, tf.int16)], x)
    in_int32 = tf.constant([300.7, -1.5, 255.9, 7e4])
    assert xla(lambda x: tf.cast(x, tf.uint8))(in_int32).numpy().tolist() == [255, 0, 255, 255]
    assert xla(lambda x: tf.cast(x, tf.uint16))(in_int32).numpy().tolist() == [300, 0, 255, 65535]


def test_signs_of_zero_and_the_rounding_of_bfloat16():
    def edges(x, y):
        zeros = (
            tf.nn.relu(x),
            tf.nn.relu6(x),
            tf.sign(x),
            tf.math.xlogy(x, 1.0 + 0 * x),
            tf.math.xdivy(x, 2.0),
        )
        return [*(1 / zero for zero in zeros), tf.cast(y * y, tf.float32)]

    check_exactly(edges, tf.repeat([-0.0, 0, -1, 8], 16), tf.cast(normal(0, 64), tf.bfloat16))


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_the_tail_of_the_normal_quantile(dtype, tolerance):
    p = np.array([-1e-20, 0, 1e-36, 1e-20, 1e-6, 0.049, 0.051, 0.5, 0.999, 1, 2, NAN], dtype)
    check(tf.math.ndtri, tf.constant(p), backend="xla", tolerance=tolerance)


def test_the_ends_of_domains():
    def ends(a, x):
        return tf.math.igamma(a, x), tf.math.igammac(a, x), ops.ApproximateEqual(x=a, y=x, tolerance=1.0)

    edges = np.float32([-1, 0, 1, INF, NAN])
    check(ends, *map(tf.constant, np.meshgrid(edges, edges)), backend="xla")


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_decompositions_have_the_accuracy_of_their_dtype(dtype, tolerance):
    def rebuilt(a):
        s, u, v = tf.linalg.svd(a[:, :5])
        w, q = tf.linalg.eigh(a)
        parts = (
            s,
            w,
            tf.matmul(u * s[:, None], v, adjoint_b=True),
            tf.matmul(q * w[:, None], q, adjoint_b=True),
        )
        return [part[index] for part in parts for index in range(3)]

    hilbert = 1 / (np.arange(8)[:, None] + np.arange(8) + 1.0)
    matrices = np.stack([hilbert, 1e-12 * normal(0, 8, 8), 0 * hilbert]).astype(dtype)
    check(rebuilt, tf.constant(matrices), backend="xla", tolerance=tolerance)


@pytest.mark.parametrize(
    "fn",
    [
        tf.math.cumulative_logsumexp,
        lambda x: tf.math.unsorted_segment_max(x, [0, 0], 1),
        lambda x: tf.tensor_scatter_nd_min(x, [[0]], x[1:]),
        lambda x: tf.linalg.triangular_solve(tf.cast(x < 9, tf.float32) * tf.eye(2), tf.eye(2)),
        lambda x: tf.image.resize(x[None, :, None], [1, 4]),
    ],
)
def test_a_value_that_xla_would_treat_otherwise_is_refused(fn):
    function = xla(fn)
    assert_same(function(tf.constant([1.0, 2.0])), fn(tf.constant([1.0, 2.0])))
    with pytest.raises(tensorspool.UnsupportedError):
        function(tf.constant([1.0, NAN]))


@pytest.mark.parametrize("values", [[3, NAN, -0.0, 3, 0, NAN, 7, 1], [4, 2**40, 4, 1, 1, 9, 4, 0]], ids=str)
def test_unique(values):
    ours, x = xla(lambda x, n: tf.unique_with_counts(x[:n])), tf.constant(values)
    for n in 8, 6, 0:
        assert_same(ours(x, tf.constant(n)), tf.unique_with_counts(x[:n]), 0)


def test_unique_slices():
    x = tf.constant([[[1, 2, 1, NAN, NAN]], [[3, 4, 3, 5, 5]], [[1, 2, 1, 0, 0]]])
    check(lambda x: ops.UniqueV2(x=x[:, :, :3], axis=[0]), x, backend="xla")
    check(lambda x: ops.UniqueWithCountsV2(x=x, axis=[-1]), x, backend="xla")


@pytest.mark.parametrize(
    "shape, size, padding",
    [((2, 6, 5, 3), 3, "SAME"), ((1, 7, 8, 1), 6, "SAME"), ((1, 4, 5, 3, 2), 2, "VALID")],
)
def test_ties_in_the_gradients_of_max_pooling(shape, size, padding):
    def slopes(x, direction):
        pooled = tf.nn.max_pool(x, size, 2, padding)
        (first,) = tf.gradients(pooled, x, weights := tf.sin(pooled))
        return first, tf.gradients(first, weights, direction)

    check(slopes, tf.round(normal(0, *shape)), normal(1, *shape), backend="xla")


def test_ops_that_only_xla_compiles():
    def rare(x, count):
        ids, ones = tf.constant([0, 0, 2]), tf.ones(3)
        return [
            ops.FusedBatchNormV3(x=x, scale=ones, offset=ones, mean=[], variance=[])[:3],
            ops.Empty(shape=[count], dtype=tf.float32, init=True),
            ops.DataFormatDimMap(x=ids),
            ops.Conv(input=x, filter=tf.reshape(x, [2, 2, 3, 2]), strides=[1] * 4, padding="SAME"),
            ops.SparseMatMul(a=x[0, 0], b=x[0, 1], transpose_b=True),
            tf.image.extract_patches(x, [1, 2, 2, 1], [1] * 4, [1] * 4, "VALID"),
            tf.image.hsv_to_rgb(tf.image.rgb_to_hsv(x)),
            tf.nn.local_response_normalization(x),
            tf.quantization.fake_quant_with_min_max_vars(x, -1.0, 2.0),
        ]

    check(rare, tf.sigmoid(normal(0, 2, 2, 2, 3)), tf.constant(4), backend="xla", tolerance=1e-4)
    sums = xla(lambda count: ops.SegmentSumV2(data=[1.0, 2, 4], segment_ids=[0, 0, 2], num_segments=count))
    assert sums(tf.constant(4)).numpy().tolist() == [3, 0, 4, 0]


def test_shuffles_and_truncated_draws():
    def draws(n):
        bounded = ops.ParameterizedTruncatedNormal(
            shape=[2, 500], means=[0.0, 10.0], stdevs=1.0, minvals=[0.0, 9.0], maxvals=[INF, 11.0]
        )
        return tf.random.shuffle(tf.range(n)), bounded

    function = xla(draws)
    (order, bounded), (other, _) = function(tf.constant(50)), function(tf.constant(50))
    assert sorted(order.numpy()) == [*range(50)] and not np.array_equal(order, other)
    assert np.min(bounded[0]) >= 0 and np.abs(bounded[1] - 10).max() <= 1
    np.testing.assert_allclose(np.mean(bounded, 1), [0.8, 10], atol=0.2)


def test_a_function_of_jax():
    jax2tf = pytest.importorskip("jax.experimental.jax2tf")
    check(jax2tf.convert(lambda x: x @ x.T + 1), normal(0, 3, 2), backend="xla", autograph=False)


def test_partitions_in_a_loop_and_their_gradient():
    def slope(x, rounds):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = 0.0
            for k in tf.range(rounds):
                rest, picked, none = tf.dynamic_partition(x, tf.cast(tf.range(5) < k, tf.int32), 3)
                loss += (
                    tf.reduce_sum(tf.sin(picked) * rest[:1])
                    + tf.reduce_sum(rest * rest)
                    + tf.reduce_sum(none)
                )
        return loss, tape.gradient(loss, x)

    check(slope, normal(0, 5, 2), tf.constant(4), backend="xla", tolerance=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError):
        xla(lambda labels: tf.dynamic_partition([1, 2], labels, 2))(tf.constant([0, 2]))


def test_suppression():
    def chosen(boxes, scores, most):
        boxes, scores = boxes[: 5 * most + 1], scores[: 5 * most + 1]
        return (
            tf.image.non_max_suppression(boxes, scores, most, 0.2, -1.0),
            tf.image.non_max_suppression_with_scores(boxes, scores, most, 0.5),
            ops.NonMaxSuppressionV4(
                boxes=boxes,
                scores=scores,
                max_output_size=50,
                iou_threshold=0.1,
                score_threshold=0.0,
                pad_to_max_output_size=True,
            ),
        )

    ours, boxes, scores = xla(chosen), normal(0, 40, 4), tf.round(2 * normal(1, 40))
    for most in 0, 3, 60:
        assert_same(ours(boxes, scores, tf.constant(most)), chosen(boxes, scores, most), 0)


def test_reshapes_and_gradients_with_several_padded_axes():
    def slope(x, sizes):
        with tf.GradientTape() as tape:
            tape.watch(x)
            block = x[: sizes[0], : sizes[1]]
            flat = tf.reshape(tf.concat([block, block[::-1] * x[: sizes[2], :1]], 1), [-1])
            loss = tf.reduce_sum(tf.cumsum(flat)[1::2] ** 2)
        return flat, tape.gradient(loss, x)

    ours, x = xla(slope), normal(0, 4, 5)
    for sizes in [3, 2, 3], [4, 5, 1], [1, 1, 1]:
        assert_same(ours(x, tf.constant(sizes)), tf.function(slope)(x, tf.constant(sizes)), 1e-4)


def test_tensorflow_gives_the_shapes_that_no_rule_does():
    def fn(x):
        return tf.nn.space_to_depth(x, 2), tf.linalg.diag(tf.reshape(x, [-1]))

    check(fn, tf.reshape(tf.range(16.0), [1, 4, 4, 1]), backend="xla", input_signature=[tf.TensorSpec(None)])


@pytest.mark.parametrize(
    "order", [[*range(1, 12), 0], [*range(11, -1, -1)], [4, 5, 0, 1, 2, 9, 10, 11, 3, 6, 7, 8], [*range(12)]]
)
def test_a_transpose_of_many_axes_in_a_loop_compiles(order):
    """XLA alone takes all of a machine's memory for it."""
    shape = [2, 2, 1, 2, 3, 2, 2, 2, 2, 2, 2, 2]

    def shuffle(x, steps):
        for _ in tf.range(steps):
            x = tf.reshape(tf.transpose(tf.reshape(x, shape), order), [-1, 2]) @ [[0.0, 1], [2, 0]]
        return x

    x, steps = normal(0, 1536, 2), tf.constant(3)
    assert_same(xla(shuffle)(x, steps), tf.function(shuffle)(x, steps))
