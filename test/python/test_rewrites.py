"""Programs that the transforms rewrite, against TensorFlow, and cases that a rewrite must not break."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, compiled, normal


def optimised(fn, *args, **options):
    return compiled(fn, **options).explain(*args).stages["optimised"]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("batch", [1, 5])
def test_input_rows_are_multiplied_ahead(backwards, batch):
    def cell(x, weights, stop):
        state, count = tf.zeros([batch, 70]), x.shape[0]
        for t in tf.range(-1, -count - 1, -1) if backwards else tf.range(stop):
            state = tf.tanh(x[t] @ weights + state)
        return state

    args = normal(0, 131, batch, 30), normal(1, 30, 70) / 5
    assert "spool.mat_mul_of_row" in optimised(cell, *args, tf.constant(0))
    for stop in (0, 50, 131):
        check(cell, *args, tf.constant(stop), tolerance=1e-4)


def test_rows_multiplied_ahead_are_not_kept_for_other_weights():
    def layers(x, weights):
        total = tf.zeros([1, 60])
        for layer in tf.range(3):
            for t in tf.range(7):
                total += x[t] @ weights[layer]
            own = weights[layer] * 2
            for t in tf.range(7):
                total += x[t] @ own
        return total

    check(layers, normal(0, 7, 1, 50), normal(1, 3, 50, 60), tolerance=1e-4)


def test_a_product_adds_in_place_without_changing_what_others_hold():
    def accumulate(start, a, b):
        total, sums = start, tf.TensorArray(tf.float32, size=3)
        for i in tf.range(3):
            sums = sums.write(i, total)
            total = total + a[i] @ b
        return total, sums.stack(), start + a[0] @ b

    start = normal(0, 20, 30)
    kept = start.numpy().copy()
    check(accumulate, start, normal(1, 3, 20, 10), normal(2, 10, 30), tolerance=1e-4)
    np.testing.assert_array_equal(start, kept)


def test_broadcast_gradients_with_unknown_dimensions():
    def gradients(x, y, bias):
        with tf.GradientTape() as tape:
            tape.watch([x, y, bias])
            loss = tf.reduce_sum(tf.sin(x * y + bias))
        return tape.gradient(loss, [x, y, bias])

    signature = [tf.TensorSpec([None, 3]), tf.TensorSpec([None, None]), tf.TensorSpec([3])]
    ours, theirs = (
        compiled(gradients, input_signature=signature),
        tf.function(gradients, input_signature=signature),
    )
    for x, y in [((4, 3), (4, 3)), ((1, 3), (4, 3)), ((4, 3), (1, 1)), ((4, 3), (4, 1)), ((0, 3), (1, 3))]:
        args = normal(0, *x), normal(1, *y), normal(2, 3)
        assert_same(ours(*args), theirs(*args))


def centre_rows(values, splits):
    rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    spec = tf.RaggedTensorSpec([None, *values.shape[1:]], tf.float32, ragged_rank=0)
    return tf.map_fn(lambda row: row[1:] - tf.reduce_sum(row), rows, fn_output_signature=spec)


@pytest.mark.parametrize("inner", [(), (2,)])
@pytest.mark.parametrize("splits", [[0, 3, 3, 4, 9], [0, 3, 6, 9], [0, 9], [0, 0, 1, 9]])
def test_ragged_rows_leave_their_variants(splits, inner):
    args = normal(0, 9, *inner), tf.constant(splits, tf.int64)
    check(centre_rows, *args)
    assert "Variant" not in optimised(centre_rows, *args)


@pytest.mark.parametrize("splits", [[0, 5, 4, 9], [0, 4, 12]])
def test_bad_row_splits_are_refused(splits):
    with pytest.raises(tf.errors.InvalidArgumentError):
        compiled(centre_rows)(normal(0, 9), tf.constant(splits, tf.int64))


@pytest.mark.parametrize("shape", [(100_003,), (301, 517), (1, 70_001)])
@pytest.mark.parametrize("known", [True, False])
def test_large_loops_are_shared_between_threads(shape, known):
    def squash(x, row):
        return tf.tanh(x * row) + tf.sigmoid(x)

    specs = [tf.TensorSpec(dims if known else [None] * len(dims)) for dims in (shape, shape[-1:])]
    check(squash, normal(0, *shape), normal(1, shape[-1]), input_signature=specs)


def test_a_read_that_always_fails_is_not_folded_away():
    @compiled
    def total(n):
        never_written = tf.raw_ops.TensorListReserve(element_shape=-1, num_elements=3, element_dtype=tf.int32)
        result = 0
        for i in tf.range(n):
            item = tf.raw_ops.TensorListGetItem(
                input_handle=never_written, index=i, element_shape=-1, element_dtype=tf.int32
            )
            result += tf.reduce_sum(item)
        return result

    assert int(total(tf.constant(0))) == 0
    with pytest.raises(tf.errors.InvalidArgumentError):
        total(tf.constant(2))


@pytest.mark.parametrize("bounded", [False, True])
def test_the_tapes_of_an_inner_loop_become_one(bounded):
    def gradient(x, weights, counts):
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            y = x
            for count in counts:
                y = tf.while_loop(
                    lambda i, y, count=count: i < count,
                    lambda i, y: (i + 1, tf.sin(y @ weights)),
                    (0, y),
                    maximum_iterations=3 if bounded else None,
                )[1]
        return tape.gradient(y, [x, weights])

    x, weights = normal(0, 2, 5), normal(1, 5, 5)
    for counts in ([2, 0, 5, 1], [0, 0, 0, 0]):
        check(gradient, x, weights, tf.constant(counts), tolerance=1e-4)
    assert "list<tensor<!" not in optimised(gradient, x, weights, tf.constant(counts))


def test_three_nested_loops_and_a_second_derivative():
    def derivatives(x, n):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = x
                for i in tf.range(n):
                    for j in tf.range(i):
                        for _ in tf.range(j + 1):
                            y = tf.sin(y) * x
            first = inner.gradient(y, x)
        return first, outer.gradient(first, x)

    check(derivatives, normal(0, 3), tf.constant(4), tolerance=1e-4)


def settle(rows, weights, picks):
    def one(arguments):
        row, pick = arguments
        history = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for i in tf.range(20):
            row = tf.tanh(tf.linalg.matvec(weights, row))
            history = history.write(i, row)
        return history.read(pick), tf.argmax(row)

    return tf.map_fn(one, (rows, picks), fn_output_signature=(tf.float32, tf.int64))


@pytest.mark.parametrize("known", [True, False])
def test_independent_steps_run_on_threads(known):
    args = normal(0, 300, 40), normal(1, 40, 40) / 7, tf.range(300) % 20
    specs = [
        tf.TensorSpec([300 if known else None, 40]),
        tf.TensorSpec([40, 40]),
        tf.TensorSpec([300 if known else None], tf.int32),
    ]
    assert "spool.parallel" in compiled(settle, input_signature=specs).explain(*args).stages["parallel"]
    check(settle, *args, input_signature=specs, tolerance=1e-3)
    ours = compiled(settle, input_signature=specs)
    with pytest.raises(tf.errors.InvalidArgumentError, match="element 77"):
        ours(*args[:2], tf.tensor_scatter_nd_update(args[2], [[290]], [77]))
    for count in (300,) if known else (0, 1, 2):
        few = args[0][:count], args[1], args[2][:count]
        assert_same(ours(*few), tf.function(settle, input_signature=specs)(*few), 1e-3)


def test_steps_that_depend_on_each_other_stay_in_order():
    def running(rows):
        return tf.scan(lambda total, row: tf.tanh(total + row), rows)

    def noisy(rows):
        return tf.map_fn(lambda row: row + tf.random.normal([900], seed=1), rows)

    for fn in (running, noisy):
        assert "independent" not in str(compiled(fn).explain(normal(0, 50, 900)))


def test_the_condition_of_independent_steps_keeps_its_effects():
    asked = tf.Variable(0)

    def goes_on(i, rows):
        asked.assign_add(1)
        return i < 4

    def sines(x):
        rows = tf.TensorArray(tf.float32, size=4)
        return tf.while_loop(goes_on, lambda i, rows: (i + 1, rows.write(i, tf.sin(x[i]))), (0, rows))[
            1
        ].stack()

    x = normal(0, 4, 900)
    assert_same(compiled(sines)(x), tf.sin(x))
    assert int(asked) == 5


@pytest.mark.parametrize("shape", [(3,), (70,), (5, 3), (33, 37), (3, 41, 70)])
@pytest.mark.parametrize("known", [True, False])
def test_an_extreme_and_its_position_are_found_together(shape, known):
    def extremes(x):
        return [
            (
                tf.argmax(x, axis),
                tf.reduce_max(x, axis),
                tf.reduce_min(x, axis, keepdims=True),
                tf.argmin(x, axis),
            )
            for axis in range(len(shape))
        ]

    signature = [tf.TensorSpec(shape if known else [None] * len(shape))]
    ours, theirs = (
        compiled(extremes, input_signature=signature),
        tf.function(extremes, input_signature=signature),
    )
    rng, lowest = np.random.default_rng(0), np.finfo(np.float32).min
    for values in ([0, 1, 2, -3], [-np.inf, lowest], [np.inf, -lowest], [1] * 30 + [np.nan, np.inf, -np.inf]):
        x = tf.constant(rng.choice(values, shape), tf.float32)
        assert_same(ours(x), theirs(x))


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_a_case_with_one_branch(backend):
    def choose(index, x):
        return tf.switch_case(index, [lambda: tf.sin(x) * 2]) + 1

    check(choose, tf.constant(3), normal(0, 4), backend=backend)


@pytest.mark.parametrize(
    "misfit",
    [
        lambda x: x[0],
        lambda x: tf.ones([2, 2]) @ x,
        lambda x: tf.einsum("ij,ij", x, tf.ones([2, 3])),
        lambda x: tf.reshape(x, [2, 3]),
        lambda x: tf.broadcast_to(x, [2, 3]),
        lambda x: tf.unstack(x, 2)[1],
        lambda x: tf.squeeze(x, 0),
    ],
)
def test_an_invariant_op_that_would_fail_stays_in_its_loop(misfit):
    def total(x, steps):
        return tf.while_loop(
            lambda i, x, total: i < steps,
            lambda i, x, total: (i + 1, x, total + tf.reduce_sum(misfit(x))),
            (0, x, 1.0),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, 3]), tf.TensorShape([])),
        )[2]

    assert check(total, tf.zeros([0, 3]), tf.constant(0), autograph=False) == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        compiled(total, autograph=False)(tf.zeros([0, 3]), tf.constant(1))


def test_a_constant_reshaped_to_a_size_that_the_run_decides():
    def reshaped(size):
        return tf.reshape(tf.constant([4, 5, 6]), [size, 1])

    check(reshaped, tf.constant(3))
    for jit in (tf.function, compiled):
        with pytest.raises(tf.errors.InvalidArgumentError):
            jit(reshaped)(tf.constant(2))


def test_a_list_of_known_shapes_still_checks_its_index():
    def read(x, index):
        ops = tf.raw_ops
        shapes = ops.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.int32)
        shapes = ops.TensorListPushBack(input_handle=shapes, tensor=ops.Shape(input=x))
        return ops.TensorListGetItem(
            input_handle=shapes, index=index, element_shape=-1, element_dtype=tf.int32
        )

    check(read, tf.zeros(2), tf.constant(0))
    with pytest.raises(tf.errors.InvalidArgumentError):
        compiled(read)(tf.zeros(2), tf.constant(4))


def test_ragged_rows_that_a_condition_reads_stay_wrapped():
    def wrap(row):
        return tf.raw_ops.RaggedTensorToVariant(rt_nested_splits=[], rt_dense_values=row, batched_input=False)

    def unwrap(encoded, rank):
        return tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=encoded, input_ragged_rank=0, output_ragged_rank=rank, Tvalues=tf.float32
        )

    def shorten(x):
        rows = tf.TensorArray(tf.variant, size=3, element_shape=[]).write(0, wrap(x))
        _, rows = tf.while_loop(
            lambda i, rows: tf.size(unwrap(rows.read(i), 0)[1]) > 1,
            lambda i, rows: (i + 1, rows.write(i + 1, wrap(x[i + 1 :]))),
            (0, rows),
        )
        return tuple(unwrap(rows.stack(), 1))

    check(shorten, normal(0, 3))


@pytest.mark.parametrize("batch", [1, 3, None])
@pytest.mark.parametrize("steps", [0, 1, 90])
def test_a_weights_gradient_is_multiplied_for_many_steps_at_once(steps, batch):
    def slope(frames, mix):
        with tf.GradientTape() as tape:
            tape.watch(mix)
            state = tf.ones_like(frames[0])
            for _ in tf.range(2):
                for t in tf.range(1, tf.shape(frames)[0]):
                    state = tf.tanh(state @ mix + frames[t])
        return tape.gradient(state, mix)

    frames, mix = normal(0, steps + 1, batch or 5, 80), normal(1, 80, 80) / 9
    signature = [tf.TensorSpec([None, batch, 80]), tf.TensorSpec(mix.shape)]
    function = compiled(slope, input_signature=signature)
    assert_same(function(frames, mix), tf.function(slope, input_signature=signature)(frames, mix), 1e-4)
    assert "multiply_later" in function.explain(frames, mix).stages["llvm"]


@pytest.mark.parametrize(("rows", "is_widened"), [(2, False), (8, True)])
def test_large_half_weights_stay_narrow_for_a_few_rows(rows, is_widened):
    def settle(x, weights):
        for _ in tf.range(3):
            x = tf.tanh(x @ weights)
        return tf.cast(x, tf.float32)

    x, weights = (tf.cast(each, tf.bfloat16) for each in (normal(0, rows, 640), normal(1, 640, 640) / 25))
    assert_same(compiled(settle)(x, weights), tf.function(settle)(x, weights), 5e-2)
    assert ("640x640xf32" in optimised(settle, x, weights)) == is_widened


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_heads_that_share_keys_read_them_in_place(dtype):
    def attend(queries, keys):
        shared = tf.repeat(keys, 3, axis=2)
        scores = queries @ tf.transpose(shared, [0, 2, 3, 1])
        mixed = tf.matmul(tf.transpose(shared, [0, 2, 1, 3]), scores, adjoint_a=True, adjoint_b=True)
        return tf.cast(mixed, tf.float32), tf.cast(tf.repeat(queries[:1], 2, 0) @ mixed, tf.float32)

    queries, keys = tf.cast(normal(0, 2, 12, 1, 32), dtype), tf.cast(normal(1, 2, 50, 4, 32) / 16, dtype)
    assert_same(compiled(attend)(queries, keys), attend(queries, keys), 1e-4 if dtype == tf.float32 else 0.1)
    assert "2x50x12x32x" not in optimised(attend, queries, keys)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("spread", [(1, 1, 1), (1, 5, 1), (4, 5, 37)])
def test_take_along_axis_reads_in_place(axis, spread):
    def take(x, places):
        return tf.experimental.numpy.take_along_axis(x, places, axis) + 1

    shape = [3 if each == axis else size for each, size in enumerate(spread)]
    x, places = normal(0, 4, 5, 37), tf.constant(np.random.default_rng(0).integers(0, 4, shape))
    assert_same(compiled(take)(x, places), take(x, places), 0)
    assert "batch_dims = 2" in optimised(take, x, places)
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        compiled(take)(x, places + 37)
