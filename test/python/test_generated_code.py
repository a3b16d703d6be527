"""Cases at the edges of generated code's inline forms."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, compiled, normal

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
def test_inverse_and_hyperbolic_functions(shape):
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


@pytest.mark.parametrize("shape", [[3, 2], [32, 32], [70, 45], [5, 300]], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_an_extreme_and_its_position_beside_nans_and_infinities(shape, axis):
    def both(x):
        return [f(x, axis) for f in (tf.argmax, tf.reduce_max, tf.argmin, tf.reduce_min)]

    x = normal(0, *shape).numpy()
    x[0, 0], x[0, 1], x[1, 0] = np.inf, -np.inf, -np.inf
    check(both, tf.constant(x), tolerance=0)
    x[2, 1] = np.nan
    check(both, tf.constant(x), tolerance=0)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.int8, tf.int64])
@pytest.mark.parametrize("known", [True, False])
def test_running_sums_along_rows(dtype, known):
    def sums(x):
        return [
            tf.cumsum(part, -1, exclusive) for part in (x, x[0, 1:], x[:, :8]) for exclusive in (False, True)
        ]

    for length in (1, 9, 42):
        x = tf.cast(tf.round(20 * normal(0, 3, length)), dtype)
        check(sums, x, tolerance=0, input_signature=None if known else [tf.TensorSpec([3, None], dtype)])


def test_running_sums_of_weights_never_fall_and_skip_zeros():
    weights = tf.nn.relu(normal(0, 5000))
    scales = tf.exp(8 * normal(1, 5000))
    rises = np.diff(compiled(lambda x, y: tf.cumsum(x * y))(weights, scales))
    assert (rises >= 0).all() and (rises[weights[1:] == 0] == 0).all()


def test_slices_that_trim_the_ends_of_any_length():
    def stencils(x):
        return x[1:] - x[:-1], x[2:] + x[1:-1] + x[:-2], x[3:-3], x[1:0], x[-2:]

    function = compiled(stencils, input_signature=[tf.TensorSpec([None])])
    for length in (0, 1, 2, 3, 7, 40):
        assert_same(function(normal(0, length)), stencils(normal(0, length)))


def test_an_index_from_the_end_that_only_the_run_knows():
    pick = compiled(lambda x, i: x[i])
    x = tf.range(5)
    assert [pick(x, tf.constant(i, tf.int64)) for i in (-5, -1, 0, 4)] == [0, 4, 0, 4]
    for index in (-6, 5, 2**31 - 1, -(2**31)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="out of bounds"):
            pick(x, tf.constant(index, tf.int64))


@pytest.mark.parametrize(("rows", "columns"), [(6, 6), (3, 6), (128, 16), (37, 70), (90, 91), (1, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_with_weights_that_lie_either_way(rows, columns, dtype):
    def iterate(weights, x, steps):
        for _ in tf.range(steps):
            y = tf.tanh(tf.linalg.matvec(weights, x))
            x = tf.linalg.matvec(tf.transpose(weights), y) / rows
            x = (tf.matmul(x[None], weights, transpose_b=True) @ weights)[0] / rows
        return x

    check(iterate, normal(0, rows, columns, dtype=dtype), normal(1, columns, dtype=dtype), tf.constant(2))


def test_loop_variables_survive_the_rare_calls_of_a_loop():
    def swing(angles, steps):
        seen = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        speeds, total = angles * 0.5, tf.zeros_like(angles)
        for i in tf.range(steps):
            # Far angles go to the C library, and the array grows.
            total += tf.sin(angles * tf.where(i % 7 == 0, 65536.0, 0.125)) + speeds
            angles, speeds = speeds, -angles
            seen = seen.write(i, total)
        return seen.stack(), angles, speeds

    check(swing, normal(0, 16), tf.constant(300), tolerance=1e-4)


@pytest.mark.parametrize("known", [True, False])
def test_a_value_that_one_formula_reads_several_times(known):
    def overlap(a, b):
        shared = tf.maximum(tf.minimum(a, b) - 0.25, 0.0) * a
        for _ in range(30):
            shared = tf.where(shared > 0.5, shared - 0.5, shared * 1.5)
        return shared / (a * a + 9 - shared)

    signature = [tf.TensorSpec([301 if known else None])] * 2
    check(
        overlap, tf.round(normal(0, 301) * 4) / 4, tf.round(normal(1, 301) * 4) / 4, input_signature=signature
    )


@pytest.mark.parametrize("width", [5, 30, 101])
def test_an_inner_loop_indexes_a_short_variable_of_the_outer_one(width):
    def sweep(row, steps):
        for _ in tf.range(steps):
            total = 0.0
            for j in tf.range(width):
                total += row[j] * tf.gather(row, width - 1 - j) + tf.reduce_max(row)
            row = tf.tanh(row + total / width**2) + tf.map_fn(
                lambda j, row=row: row[j], tf.range(width), fn_output_signature=tf.float32
            )
        return row

    check(sweep, normal(0, width), tf.constant(3), tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_qr(dtype):
    def factors(matrices):
        return [tuple(tf.linalg.qr(matrix, full)) for matrix in matrices for full in (False, True)]

    matrices = [normal(0, *shape, dtype=dtype) for shape in ([1, 1], [3, 3], [5, 2], [2, 6], [4, 1])]
    check(factors, [*matrices, tf.constant([[2, 1, 0], [0, 0, 3], [0, 0, -1]], dtype)])


@pytest.mark.parametrize("length", [1, 6, 33])
def test_searches_in_one_row(length):
    def searches(row, sought):
        return tf.searchsorted(row * 1, sought, "left"), tf.searchsorted(row, sought[:1], "right", tf.int64)

    row, sought = tf.round(3 * normal(0, length)), tf.concat([tf.round(4 * normal(1, 99)), [np.nan]], 0)
    ours = compiled(searches)
    for given in (row, tf.sort(row)):
        assert_same(ours(given, sought), searches(given, sought))


def test_gathers_with_batch_dimensions():
    def picks(x, places):
        given = [(places, 1, 1), (places, 2, 1), (places[:, 0], 1, 1), (places[:, :5], 2, 2)]
        return [tf.gather(x, each, axis=axis, batch_dims=batch) for each, axis, batch in given]

    x, places = normal(0, 9, 5, 20), tf.reshape(tf.range(99) * 7 % 5, [9, 11])
    check(picks, x, places)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in"):
        compiled(picks)(x, places + 1)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_large_transposes(dtype):
    def transposes(x):
        return [tf.transpose(x, order) for order in ([0, 2, 1], [2, 1, 0], [1, 2, 0])], tf.transpose(x[0, 1:])

    check(transposes, tf.reshape(tf.range(9 * 125 * 131, dtype=dtype), [9, 125, 131]), tolerance=0)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.complex64])
def test_transposes_of_unknown_size(dtype):
    def twice(x):
        return tf.transpose(x, [0, 2, 1]), tf.transpose(x, [2, 1, 0]) + 1

    function = compiled(twice, input_signature=[tf.TensorSpec([None] * 3, dtype)])
    for shape in ([0, 9, 9], [9, 0, 9], [1, 1, 1], [2, 7, 30], [8, 8, 8], [3, 40, 3], [9, 125, 131]):
        x = tf.cast(tf.reshape(tf.range(np.prod(shape)), shape), dtype)
        assert_same(function(x), twice(x), 0)


@pytest.mark.parametrize("stored", [tf.bfloat16, tf.float16, tf.float32])
@pytest.mark.parametrize("rows", [1, 4])
def test_a_decoder_whose_weights_were_stored_in_16_bits(stored, rows):
    def decode(x, weights):
        for _ in tf.range(3):
            x = tf.tanh(tf.matmul(tf.tanh(x @ weights), weights, transpose_b=True))
        return x

    check(
        decode,
        normal(0, rows, 900),
        tf.cast(tf.cast(normal(1, 900, 1200) / 40, stored), tf.float32),
        tolerance=1e-4,
    )


@pytest.mark.parametrize("softmax", [tf.nn.softmax, tf.nn.log_softmax])
def test_a_softmax_of_large_matrices_leaves_its_input_alone(softmax):
    def attend(scores):
        doubled = 2 * scores
        return softmax(doubled), softmax(scores + 1), doubled

    check(attend, normal(0, 2, 300, 450))


def test_assertions_and_choices_of_rows_allocate_nothing_in_a_loop():
    @compiled
    def settle(x, steps):
        for i in tf.range(steps):
            tf.Assert(i < 500, ["Too far:", tf.cast(i, tf.float32) + 0.5])
            x = tf.raw_ops.Select(condition=x[:, 0] > 0, x=x - 1, y=x + 2)
        return x

    x = tf.constant([[1.0, 5.0], [-1.0, 7.0]])
    assert_same(settle(x, tf.constant(1)), tf.constant([[0.0, 4.0], [1.0, 9.0]]))
    before = _core.counters()["allocations"]
    settle(x, tf.constant(500))
    assert _core.counters()["allocations"] - before < 20
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Too far:.*500\.5"):
        settle(x, tf.constant(501))


def test_an_unstacked_tensor_is_read_where_it_lies():
    def rounds(x, last):
        for _ in tf.range(200):
            rows, total = tf.TensorArray(tf.float32, 5, clear_after_read=False).unstack(x), tf.zeros(30)
            x = tf.tensor_scatter_nd_add(x, [[1]], tf.ones([1, 30]))
            for i in tf.range(last + 1):
                total += rows.read(i)
            x += total / 1000
        return x

    x, ours = normal(0, 5, 30), compiled(rounds)
    assert_same(ours(x, tf.constant(4)), tf.function(rounds)(x, tf.constant(4)))
    assert "after_read" not in ours.explain(x, tf.constant(4)).stages["llvm"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="element 5 in a list with 5 elements"):
        ours(x, tf.constant(5))
