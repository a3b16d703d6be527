"""The XLA back end, against plain tf.function."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, check_program, compiled, line_of, normal

import tensorspool

ops = tf.raw_ops
xla = functools.partial(compiled, backend="xla")


def ints(value):
    return tf.constant(value, tf.int32)


def check_calls(fn, *calls, tolerance=1e-5):
    ours, plain = xla(fn), tf.function(fn)
    for arguments in calls:
        assert_same(ours(*arguments), plain(*arguments), tolerance)


def runs_of(function, *args):
    """Calls the function, and counts how often XLA ran for that."""
    executable = function.get_concrete_function(*args)._inference_function.executable()
    before = executable.function.runs
    function(*args)
    return executable.function.runs - before


def collatz(n):
    seen = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
    while n != 1:
        seen = seen.write(seen.size(), n)
        n = tf.where(n % 2 == 0, n // 2, 3 * n + 1)
    return seen.stack()


def test_growing_array():
    check_calls(collatz, [ints(27)], [ints(6)], [ints(1)])


def test_one_run_counts_the_capacity_and_the_function_remembers_it(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORSPOOL_CACHE_DIR", str(tmp_path))
    function = xla(collatz)
    assert [runs_of(function, ints(n)) for n in (27, 27, 6)] == [2, 1, 1]
    assert runs_of(xla(collatz), ints(27)) == 1  # From the disk.


def test_writes_keep_their_order_under_branches_and_after_reads():
    def shuffle(x, steps):
        out, total = tf.TensorArray(tf.float32, size=12, clear_after_read=False).unstack(x), 0.0
        for i in tf.range(steps):
            total += out.read(i % 12) * out.read(0)
            if i % 2 == 0:
                out = out.write(i % 5, total).write(i % 3, -total)
                if i % 4 == 0:
                    out = out.write(i % 3, 0.5)
            elif i % 3 == 0:
                out = out.write(0, x[i % 12])
            ways = [lambda a=out: a.write(1, 0.25), lambda a=out: a, lambda a=out, i=i: a.write(i % 2, 0.75)]
            out = tf.switch_case(i % 3, ways)
            for j in tf.range(i % 3):
                out = out.write(j, tf.tanh(out.read(j + 1))).write(1, out.read(j))
        return out.stack(), total

    check_calls(shuffle, *([normal(0, 12) / 2, ints(steps)] for steps in (0, 1, 14)))


def test_a_hint_skips_the_search():
    assert runs_of(xla(collatz, capacity=111), ints(27)) == 1
    with pytest.raises(ValueError, match="capacity"):
        xla(collatz, capacity=0)


def test_growth_stops_at_the_memory_limit():
    def sparse(index):
        return tf.TensorArray(tf.float32, size=0, dynamic_size=True).write(index, tf.ones([1024])).stack()

    function = xla(sparse)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="2048 MiB"):
        function(ints(10**8))
    assert function(ints(2)).shape == [3, 1024]


def test_a_rerun_repeats_no_effect():
    def program(jit):
        calls, total = tf.Variable(0), tf.Variable(0.0)

        @jit
        def count(limit):
            calls.assign_add(1)
            out = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
            while total < limit:
                out = out.write(out.size(), total.assign_add(1.0))
            return out.stack()

        return count(tf.constant(40.0)), count(tf.constant(45.0)), calls.numpy(), total.numpy()

    check_program(program, backend="xla")


def test_a_rerun_draws_the_same_numbers():
    def waits():
        out = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        total = tf.constant(0.0)
        while total < 30.0:
            step = tf.random.uniform([])
            out = out.write(out.size(), step)
            total += step
        return out.stack()

    results = []
    for function in xla(waits), xla(waits, capacity=200):
        tf.random.set_seed(3)
        results.append(function().numpy())
    np.testing.assert_array_equal(*results)
    assert len(np.unique(results[0])) == len(results[0]) > 32
    assert function()[0] != results[0][0]


def test_stateless_draws_are_those_of_tensorflow():
    def draws(seed):
        random = tf.random
        return (
            [
                random.stateless_uniform([5], seed, dtype=dtype)
                for dtype in (tf.float16, tf.float32, tf.float64)
            ],
            [random.stateless_normal([3, 3], seed, dtype=dtype) for dtype in (tf.float32, tf.float64)],
            [
                random.stateless_uniform([5], seed, -7, 1000, dtype, alg="philox")
                for dtype in (tf.int32, tf.int64)
            ],
            random.stateless_uniform([3], seed, None, None, tf.uint32),
        )

    check(draws, ints([-3, 11]), backend="xla")


def test_map_over_ragged_rows():
    def sums(values, lengths):
        rows = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
        return tf.map_fn(lambda row: tf.cumsum(row[1:] * row[:-1]), rows)

    check_calls(sums, [normal(0, 30), ints([4, 1, 25])], [normal(1, 30), ints([0, 28, 2])])


def test_gradient_of_a_map_over_ragged_rows():
    def slope(values, lengths):
        with tf.GradientTape() as tape:
            tape.watch(values)
            rows = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
            loss = tf.reduce_sum(tf.map_fn(lambda row: row * tf.cumsum(row), rows).flat_values ** 2)
        return tape.gradient(loss, values)

    check_calls(slope, [normal(0, 30), ints([4, 1, 25])], [normal(1, 30), ints([0, 28, 2])], tolerance=1e-4)


def test_a_branch_chooses_an_array():
    def fill(flag, index):
        (short, one), (long, other) = (
            ops.TensorArrayV3(size=n, dtype=tf.int32, element_shape=[]) for n in (1, 3)
        )
        chosen = tf.cond(flag, lambda: short, lambda: long)
        flow = ops.TensorArrayWriteV3(handle=chosen, index=index, value=7, flow_in=one + other)
        return [
            ops.TensorArrayReadV3(handle=each, index=0, flow_in=flow, dtype=tf.int32)
            for each in (short, long)
        ]

    check_calls(fill, *([tf.constant(flag), ints(at)] for flag, at in ((True, 0), (False, 0), (False, 2))))
    with pytest.raises(tf.errors.InvalidArgumentError):
        xla(fill)(tf.constant(True), ints(2))


def test_an_array_that_an_earlier_step_made_is_not_taken_for_the_new_one():
    def filled(value):
        array, flow = ops.TensorArrayV3(size=1, dtype=tf.int32, element_shape=[], clear_after_read=False)
        return array, ops.TensorArrayWriteV3(handle=array, index=0, value=value, flow_in=flow)

    def lagging(n):
        total, (array, flow) = 0, filled(1)
        for i in tf.range(n):
            fresh = filled(i)
            with tf.control_dependencies([fresh[1]]):
                total += ops.TensorArrayReadV3(handle=array, index=0, flow_in=flow, dtype=tf.int32)
            array, flow = fresh
        return total

    with pytest.raises(tensorspool.UnsupportedError, match="that a loop makes"):
        xla(lagging)(ints(3))


def test_a_variable_that_is_passed_and_captured():
    def program(jit):
        level = tf.Variable(1.0)

        @jit
        def bump(same):
            same.assign_add(1.0)
            return level.assign(level * 10.0)

        return bump(level), level.numpy()

    check_program(program, backend="xla")


def test_scatter_gather_resize_split_and_concat():
    def shuffle(rows, to, size, lengths):
        array = tf.TensorArray(tf.float32, size=4, element_shape=[2]).scatter(to, rows)
        resized = ops.TensorListResize(input_handle=array.flow, size=size)
        pieces = tf.TensorArray(tf.float32, size=3, infer_shape=False).split(rows, lengths)
        return (
            array.gather(to[::-1]),
            ops.TensorListStack(input_handle=resized, element_shape=-1, element_dtype=tf.float32),
            pieces.read(1),
            pieces.write(0, -rows).concat(),
        )

    rows = normal(0, 3, 2)
    check_calls(
        shuffle,
        [rows, ints([3, 0, 3]), ints(2), ints([1, 0, 2])],
        [rows, ints([1, 2, 0]), ints(20), ints([0, 3, 0])],
    )


def test_gradient_through_nested_loops_and_a_branch():
    def slope(x, outer):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for i in tf.range(outer):
                for _ in tf.range(4 * i):
                    y = tf.sin(y) + 0.1 * x if tf.reduce_sum(y) > 1.5 else y * 1.1
        return y, tape.gradient(y, x)

    check_calls(slope, [tf.abs(normal(0, 3)), ints(6)], [normal(1, 3), ints(0)], tolerance=1e-4)


PADDED = {
    "reductions": lambda x: tf.stack(
        [f(x - 9.0, 0) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min)]
    ),
    "argmax": lambda x: tf.cast(tf.argmax(x - 9.0), tf.float32),
    "attention": lambda x: tf.einsum("t,td->d", tf.nn.softmax(tf.einsum("td,d->t", x, x[-1])), x),
    "gram": lambda x: tf.matmul(tf.math.log(x * x), tf.transpose(tf.transpose(x)), transpose_a=True),
    "scan": lambda x: tf.cumsum(x, reverse=True)[0] + tf.reduce_sum(x[::-2] * x[-1:], 0),
    "mask": lambda x: tf.reduce_sum(tf.boolean_mask(x, x[:, 0] > 0.0) + 1.0, 0),
    "concat": lambda x: tf.reduce_sum(tf.reshape(tf.concat([x, x[1:], tf.ones_like(x)], 0), [-1])[1::2]),
    "points": lambda x: tf.reduce_sum(tf.gather_nd(x, tf.where(x > 0.0))),
    "scatter": lambda x: tf.reduce_sum(
        tf.scatter_nd(tf.where(x > 0.0), tf.boolean_mask(x, x > 0.0), tf.shape(x, tf.int64)) * x, 0
    ),
    "layers": lambda x: tf.reduce_sum(
        tf.nn.max_pool2d(tf.nn.conv2d(x[:, :, None, None], [[[[2.0]]], [[[1.0]]]], 1, "SAME"), 2, 2, "SAME")
    ),
    "losses": lambda x: tf.reduce_sum(
        tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(tf.shape(x)[0]) % 2, x)
        + tf.nn.softmax_cross_entropy_with_logits(tf.sigmoid(x), x)
    ),
    "shape": lambda x: tf.reduce_sum(
        x * tf.cast(tf.range(tf.shape(x)[0])[:, None], tf.float32) + tf.fill(tf.shape(x), 2.0)
    ),
}


@pytest.mark.parametrize("name", PADDED)
def test_ops_on_a_tensor_that_grows_with_each_step(name):
    def history(rows):
        seen = tf.TensorArray(tf.float32, size=0, dynamic_size=True, element_shape=[2])
        out = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for row in rows:
            seen = seen.write(seen.size(), row)
            out = out.write(out.size(), PADDED[name](seen.stack()))
        return out.stack()

    check(history, normal(0, 7, 2), backend="xla", tolerance=1e-4)


def test_any_op_after_a_growing_array():
    def spectrum(n):
        return tf.sort(tf.tile(collatz(n), [2])), tf.nn.avg_pool1d(
            tf.cast(collatz(n), tf.float32)[None, :, None], 2, 2, "SAME"
        )

    check_calls(spectrum, [ints(6)], [ints(7)], [ints(6)])


def read(at):
    return tf.TensorArray(tf.float32, size=3).unstack([1.0, 2.0, 3.0]).read(at)


def write(at):
    return tf.TensorArray(tf.float32, size=3).write(at, 1.0).stack()


def index(at):
    return tf.constant([1.0, 2.0, 3.0])[at]


def gather(at):
    return tf.gather([1.0, 2.0, 3.0], [0, at])


def scatter(at):
    return tf.tensor_scatter_nd_update([1.0, 2.0, 3.0], [[at]], [0.0])


def divide(at):
    return 6 // (3 - at)


@pytest.mark.parametrize("fn", [read, write, index, gather, scatter, divide])
def test_a_bad_number_raises_with_its_line(fn):
    function = xla(fn)
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        function(ints(3))
    assert line_of(fn, "return") in caught.value.message
    assert_same(function(ints(2)), tf.function(fn)(ints(2)))


def test_a_failed_run_stops_its_loop_and_keeps_its_updates():
    steps = tf.Variable(0)

    @xla
    def search(values):
        i = 0
        while values[i] >= 0.0:
            i += 1
            steps.assign_add(1)
        return i

    with pytest.raises(tf.errors.InvalidArgumentError, match="slice index 2"):
        search(tf.constant([1.0, 2.0]))
    assert steps.numpy() == 2


def shout(n):
    return tf.strings.length(tf.as_string(n))


def segments(n):
    return tf.math.segment_sum([1, 2], tf.stack([0, n]))


def sort_each_step(n):
    total = 0
    for i in tf.range(1, n):
        total += tf.reduce_sum(tf.roll(tf.range(i), 1, 0))
    return total


def mix_ranks(n):
    return tf.TensorArray(tf.int32, size=2, infer_shape=False).write(0, n).write(1, [n]).read(n % 2)


def eigenvalues(n):
    return tf.linalg.eigvals(tf.fill([2, 2], tf.cast(n, tf.float32)))


@pytest.mark.parametrize(
    "fn, op, text",
    [
        (shout, "StringLength", "return"),
        (segments, "SegmentSum", "return"),
        (sort_each_step, "Roll", "tf.roll"),
        (mix_ranks, "TensorListSetItem", "return"),
        (eigenvalues, "Eig", "return"),
    ],
)
def test_refusals_name_the_op_and_the_line(fn, op, text):
    with pytest.raises(tensorspool.UnsupportedError, match=op) as caught:
        xla(fn)(ints(4))
    assert line_of(fn, text) in str(caught.value)


@pytest.mark.parametrize(
    "sized",
    [
        lambda x, i: tf.roll(x[:i], 1, 0),
        lambda x, i: tf.math.top_k(x, i).values,
        lambda x, i: tf.tile(x, [i]),
        lambda x, i: tf.eye(i + 1),
    ],
)
def test_a_counted_loop_ends_although_an_op_needs_its_counter_as_a_size(sized):
    def total(x):
        so_far = 0.0
        for i in tf.range(4):
            so_far += tf.reduce_sum(sized(x, i))
        return so_far

    with pytest.raises(tensorspool.UnsupportedError, match="from one iteration to the next"):
        xla(total)(normal(0, 6))


def test_a_counted_loop_ends_although_a_check_leaves_its_counter_one_value():
    def total(x):
        so_far = 0.0
        for i in tf.range(0, -3, -1):
            so_far += tf.reduce_sum(tf.fill([i], x))
        return so_far

    with pytest.raises(tf.errors.InvalidArgumentError, match="Dimension -1"):
        xla(total)(tf.constant(1.0))


def test_slices_are_written_and_padded_at_the_counter():
    def smear(line, table):
        total = tf.zeros(6)
        for k in tf.range(6):
            pair = 0.5 * line[k : k + 2] + 1
            line = ops.TensorStridedSliceUpdate(input=line, begin=[k], end=[k + 2], strides=[1], value=pair)
            table = ops.TensorStridedSliceUpdate(
                input=table, begin=[k, 1], end=[0, k], strides=[-2, 3], value=line[k]
            )
            total += tf.ensure_shape(tf.pad(line[:k], [[1, 5 - k]], constant_values=2.0), [6])
        return line, table, total

    check(smear, normal(0, 6), normal(1, 5, 7), backend="xla")


def test_resource_arrays_and_stacks():
    def totals(rows, bins):
        array, flow = ops.TensorArrayV3(size=0, dtype=tf.float32, element_shape=[2], dynamic_size=True)
        pile = ops.StackV2(max_size=-1, elem_type=tf.float32)
        flow = ops.TensorArrayScatterV3(handle=array, indices=[2, 0], value=rows[:2], flow_in=flow)
        for i in tf.range(tf.size(bins)):
            sums, flow = ops.TensorArrayGradV3(handle=array, flow_in=flow, source="a")
            flow = ops.TensorArrayWriteV3(handle=sums, index=bins[i], value=rows[i], flow_in=flow)
            ops.StackPushV2(handle=pile, elem=rows[:i])
        sums, flow = ops.TensorArrayGradV3(handle=array, flow_in=flow, source="a")
        gathered = ops.TensorArrayGatherV3(handle=sums, indices=[0, 1, 2], flow_in=flow, dtype=tf.float32)
        return gathered, ops.StackPopV2(handle=pile, elem_type=tf.float32)

    check(totals, normal(0, 4, 2), ints([2, 0, 2, 2]), backend="xla")


def test_arrays_as_arguments_and_results():
    def program(jit):
        append = jit(lambda array, row: array.write(array.size(), row))
        array = tf.TensorArray(
            tf.float32, size=0, dynamic_size=True, infer_shape=False, clear_after_read=False
        )
        for length in 2, 2, 3:
            array = append(array, normal(length, length))
        return array

    check_program(program, reference=lambda fn: fn, backend="xla")


@pytest.mark.parametrize("outer", [lambda fn: fn, tf.function], ids=["eager", "graph"])
def test_tape_outside(outer):
    def program(jit):
        rate = tf.Variable(0.9)

        @jit
        def shrink(x):
            trail = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
            while tf.norm(x) > 0.1:
                x = rate * tf.sin(x)
                trail = trail.write(trail.size(), x)
            return trail.stack()

        @outer
        def slope(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.reduce_sum(shrink(x) ** 2)
            return loss, tape.gradient(loss, [x, rate])

        return slope(normal(0, 3)), slope(0.2 * normal(1, 3))

    check_program(program, tolerance=1e-4, backend="xla")


def test_an_error_keeps_its_kind_in_an_outer_function():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Index 5 is out of range"):
        tf.function(lambda at: xla(read)(at), autograph=False)(ints(5))


def test_explain_lists_the_arrays():
    assert "storage: buffer" in str(xla(collatz).explain(ints(3)))
