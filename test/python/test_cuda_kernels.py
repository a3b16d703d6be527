"""Each kind of kernel gives TensorFlow's results and errors."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import random_batches
import random_batches_on_gpu
import random_grids
import tensorflow as tf
from comparing import assert_same, compiled, line_of, normal
from on_gpu import activity, check, needs_gpu

pytestmark = needs_gpu


def smooth(x, mirrors=()):
    """Along the axes in `mirrors`, a row's numbers meet."""
    out, level = tf.TensorArray(x.dtype, size=tf.shape(x)[0]), tf.zeros_like(x[0])
    for t in tf.range(tf.shape(x)[0]):
        other = tf.reverse(level, mirrors) if mirrors else level
        level = level - level * level * other / 16 + x[t] / 4
        out = out.write(t, level)
    return out.stack()


@pytest.mark.parametrize(
    ("row", "how"),
    [
        ((), "a thread for each row"),
        ((3,), "a thread for each row"),
        ((16,), "16 threads for each row"),
        ((20,), "32 threads for each row"),
        ((70,), "96 threads for each row"),
    ],
)
def test_a_row_gets_threads_by_its_width_and_every_op_is_rounded(row, how):
    x = normal(0, 9, 75, *row)
    counts = check(lambda x: smooth(x, mirrors=[1] * len(row)), x, how=how, tolerance=0)
    assert counts["to_host"] == x.numpy().nbytes


@pytest.mark.parametrize("state", [(32, 70), (3, 200), (5, 4, 17)])
def test_all_axes_that_are_independent_are_split(state):
    check(smooth, normal(0, 9, *state), how="a thread for each row", tolerance=0)


def test_sums_over_one_split_axis_and_over_both():
    def gradient(x, logit):
        with tf.GradientTape() as tape:
            tape.watch([x, logit])
            states = tf.scan(lambda h, step: tf.sigmoid(logit) * h + step, x, tf.zeros_like(x[0]))
            loss = tf.reduce_mean(states * states)
        return loss, tape.gradient(loss, [x, logit])

    check(
        gradient, normal(0, 7, 24, 40), normal(1, 40), how="a thread for each row", launches=2, tolerance=1e-4
    )


def test_a_wide_row_whose_time_goes_into_scalars_gets_one_thread():
    def sweep(x):
        for _ in tf.range(3):
            x = tf.scan(lambda left, cell: tf.minimum(left, cell) + tf.abs(left - cell) / 4, x)
        return x

    check(sweep, normal(0, 40, 90), how="a thread for each row", launches=1)


def test_a_branch_on_an_argument():
    def swing(x, is_damped):
        for _ in tf.range(5):
            x = tf.sin(x)
            if is_damped:
                x /= 2
        return x

    for flag in (False, True):
        check(swing, normal(0, 90), tf.constant(flag), how="a thread for each row")


def test_both_directions_of_a_recurrence_and_their_gradients_share_a_kernel():
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            ahead, back = (
                tf.scan(lambda h, step: tf.tanh(h + step), x, tf.ones_like(x[0]), reverse=reverse)
                for reverse in (False, True)
            )
            loss = tf.reduce_sum(ahead * back)
        return tape.gradient(loss, x)

    x = normal(0, 6, 300)
    assert "stays on the CPU" not in str(compiled(gradient, device="cuda").explain(x))
    assert check(gradient, x, how="a thread for each row", launches=2)["to_host"] == x.numpy().nbytes


def test_a_large_matrix_gets_the_whole_grid():
    def power(matrix, v):
        for _ in tf.range(3):
            v = tf.math.l2_normalize(tf.linalg.matvec(matrix, v))
        return v

    check(power, normal(0, 300, 300), normal(1, 300), how="all threads of the GPU", tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16, np.complex64])
def test_other_dtypes(dtype):
    check(smooth, normal(0, 9, 40, 2, dtype=dtype), how="a thread for each row")


def test_a_tape_of_unknown_length_gets_more_room_once():
    def gradient(x, rate):
        with tf.GradientTape() as tape:
            tape.watch([x, rate])
            level = tf.zeros_like(x[0])
            for t in tf.range(tf.shape(x)[0]):
                level = tf.sin(rate * level + x[t])
            loss = tf.reduce_sum(level * level)
        return tape.gradient(loss, [x, rate])

    signature = [tf.TensorSpec([None, 50]), tf.TensorSpec([])]
    function, plain = compiled(gradient, device="cuda", input_signature=signature), tf.function(gradient)
    launches = []
    for steps in (5, 5, 200, 200, 5):
        arguments = normal(steps, steps, 50), tf.constant(0.7)
        with activity() as counts:
            assert_same(function(*arguments), plain(*arguments), 1e-4)
        launches.append(counts["launches"])
        assert counts["given_up"] == 0
    assert launches[1] == launches[3] == launches[4] < launches[2]


def test_a_recurrent_cell_and_its_gradient():
    def cell(x, w, u):
        with tf.GradientTape() as tape:
            tape.watch(u)
            h = tf.zeros([x.shape[1], 24])
            for t in tf.range(x.shape[0]):
                h = tf.tanh(x[t] @ w + h @ u)
            loss = tf.reduce_sum(h * h)
        return h, tape.gradient(loss, u)

    arguments = normal(0, 6, 10, 12), normal(1, 12, 24) / 4, normal(2, 24, 24) / 5
    check(cell, *arguments, how="threads for each row", launches=2, tolerance=1e-4)


def test_a_group_finds_the_first_of_equal_maxima():
    def best(scores):
        picks, level = tf.TensorArray(tf.int64, size=5), tf.zeros_like(scores[0])
        for t in tf.range(5):
            level = tf.round(level / 2 + scores[t])
            level -= tf.reduce_max(level, 1, keepdims=True)
            picks = picks.write(t, tf.argmax(level, 1))
        return picks.stack()

    for width in (16, 29, 100):
        check(best, normal(0, 5, 11, width), how="threads for each row", tolerance=0)


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("rows", [64, 37])
def test_random_numbers_are_tensorflows(rows, width):
    def walk(x):
        for t in tf.range(4):
            x += tf.random.stateless_normal(x.shape, seed=tf.stack([3, t]))
            x *= tf.random.stateless_uniform(x.shape, seed=tf.stack([4, t]))
        return x

    check(walk, normal(0, rows, width), how="one kernel, with")


def test_a_mapped_function_with_a_loop_of_its_own():
    def orbit(n):
        steps = 0
        while n != 1:
            n, steps = tf.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1
        return steps

    check(lambda starts: tf.map_fn(orbit, starts), tf.range(1, 200), how="a thread for each iteration")


def test_a_mapped_function_with_an_array_of_its_own():
    def peaks(series):
        return tf.map_fn(lambda row: tf.reduce_max(tf.scan(lambda level, x: level / 2 + x, row)), series)

    check(peaks, normal(0, 40, 12), how="one kernel, with a thread for each")


@pytest.mark.parametrize(("side", "how"), [(20, "one block of 416 threads"), (50, "all threads of the GPU")])
def test_rows_that_meet_wait_for_each_other(side, how):
    def relax(grid):
        changes, change = tf.TensorArray(tf.float32, size=8), 1.0
        for step in tf.range(8):
            padded = tf.pad(grid, [[1, 1], [1, 1]])
            new = (padded[:-2, 1:-1] + padded[2:, 1:-1] + tf.roll(grid, 1, 1) + tf.transpose(grid)) / 4
            grid, change = new, tf.reduce_max(tf.abs(new - grid))
            changes = changes.write(step, change)
            if change < 0.3:
                break
        return grid, changes.stack()

    check(relax, normal(0, side, side), how=how)


def trade(a, b, c):
    return b, c, tf.transpose(a)


def shift(a, b, c):
    return b, c, tf.roll(c, [1, 2], [0, 1]) - a


def share(a, b, c):
    new = tf.transpose(a) + c
    return new, new, b


def keep_one(a, b, c):
    return a, a, tf.reverse(b, [0, 1]) + c


def branch(a, b, c):
    if a[0, 0] > b[0, 0]:
        a = tf.roll(a, 1, 0) - 1
    return b, a, tf.transpose(c)


def nest(a, b, c):
    for _ in tf.range(2):
        a, b = b, tf.transpose(a) + c
    return c, a, b


@pytest.mark.parametrize(
    ("step", "side"), [*itertools.product([trade, shift, share, keep_one, nest], [50, None]), (branch, 50)]
)
def test_the_variables_of_a_grid_trade_places(step, side):
    def loop(a, b, c, steps, size):
        a, b, c = (tf.reshape(grid, [side or size] * 2) for grid in (a, b, c))
        for _ in tf.range(steps):
            a, b, c = step(a, b, c)
        return a, b, c

    for steps in (0, 5):
        grids = [normal(seed, 2500) for seed in range(3)]
        check(loop, *grids, tf.constant(steps), tf.constant(50), how="all threads of the GPU", tolerance=0)


@pytest.mark.parametrize("width", [1, 20, 70])
@pytest.mark.parametrize("steps", [3, 16, 37])
def test_sequences_and_tapes_are_read_ahead(steps, width):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            states = tf.scan(lambda h, row: tf.tanh(h * row + tf.roll(h, 1, 1)), x, tf.ones_like(x[0]))
            loss = tf.reduce_sum(states * states)
        return states, tape.gradient(loss, x)

    x, signature = normal(0, steps, 9, width) / 2, [tf.TensorSpec([steps, None, width])]
    check(gradient, x, how="for each row", tolerance=1e-4, input_signature=signature)


def test_reading_ahead_stays_inside_a_sequence_that_is_too_short():
    def total(x, steps):
        h = x[0]
        for t in tf.range(steps):
            h = h / 2 + x[t]
        return h

    function, x = compiled(total, device="cuda"), normal(0, 40, 200)
    assert "ld.shared" in function.explain(x, tf.constant(40)).stages["kernel_0"]
    assert_same(function(x, tf.constant(40)), total(x, 40), 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 40 of dimension 0 out of bounds"):
        function(x, tf.constant(100))


def test_variables_that_swap_are_not_overwritten_early():
    def leapfrog(a, b):
        for _ in tf.range(5):
            a, b = tf.reverse(b, [1]), tf.roll(a, 3, 1) - b
        return a, b

    check(leapfrog, normal(0, 6, 40), normal(1, 6, 40), how="64 threads for each row", tolerance=0)


def test_the_ops_around_a_loop_keep_their_tensors_on_the_gpu():
    def spread(x):
        levels = smooth(tf.transpose(tf.exp(-x * x)))
        return tf.reduce_max(levels, 1), tf.reduce_min(levels - tf.reduce_mean(levels))

    x = normal(0, 600, 12)
    counts = check(spread, x, how="for the ops up to here", launches=3)
    assert counts["to_device"] == x.numpy().nbytes
    assert counts["to_host"] == 13 * 4


@pytest.mark.parametrize("rows", [600, None])
def test_a_product_after_a_loop_stays_on_the_gpu(rows):
    def read_out(x, weights):
        return tf.reduce_max(tf.nn.softmax(smooth(x) @ weights), [0, 1])

    signature = [tf.TensorSpec([4, rows, 5]), tf.TensorSpec([5, 3])]
    arguments = normal(0, 4, 600, 5), normal(1, 5, 3)
    counts = check(read_out, *arguments, how="for the ops up to here", launches=2, input_signature=signature)
    assert counts["to_host"] == 3 * 4


@pytest.mark.parametrize("change", [tf.convert_to_tensor, tf.transpose, lambda weights: weights / 2])
def test_a_large_variable_is_not_copied_for_a_small_product(change):
    weights, x = tf.Variable(normal(1, 400, 400) / 30), normal(0, 9, 400)
    counts = check(lambda x: smooth(x @ change(weights)), x, how="a thread for each row", tolerance=1e-4)
    assert counts["to_device"] == 9 * 400 * 4


def test_functions_that_a_gpu_has_no_library_for():
    def functions(pairs):
        def each(pair):
            x, y = pair[0], pair[1]
            return tf.stack([tf.sin(x), tf.cos(x), tf.abs(x) ** (1 / y), tf.math.floormod(x, y)])

        return tf.map_fn(each, pairs)

    x = normal(0, 64, dtype=np.float64) * np.logspace(-3, 30, 64)
    pairs = tf.stack([x, 3 + tf.abs(normal(1, 64, dtype=np.float64))], 1)
    for dtype, tolerance in [(tf.float32, 1e-6), (tf.float64, 2e-15)]:
        with activity() as counts:
            got = compiled(functions, device="cuda")(tf.cast(pairs, dtype))
        assert (counts["launches"], counts["given_up"]) == (1, 0)
        np.testing.assert_allclose(got, tf.function(functions)(tf.cast(pairs, dtype)), rtol=tolerance)


def look_up(table, places):
    total = tf.zeros_like(table[:, 0])
    for t in tf.range(4):
        total += tf.gather(table, places[t], batch_dims=1)
    return total


def look_up_mapped(table, places):
    return tf.map_fn(lambda place: tf.gather(table[0], place[0]), tf.transpose(places), tf.float32)


def look_up_in_groups(table, places):
    for t in tf.range(4):
        table = table - tf.gather(table, places[t], batch_dims=1)[:, None] / 2
    return table


def look_up_in_grid(table, places):
    for t in tf.range(4):
        table = tf.roll(table, 1, 0) + tf.gather(table, places[t], batch_dims=1)[:, None] / 2
    return table


@pytest.mark.parametrize("fn", [look_up, look_up_mapped, look_up_in_groups, look_up_in_grid])
def test_a_failed_check_is_worded_as_on_the_cpu(fn):
    table, places = normal(0, 70, 40), np.arange(280).reshape(4, 70) % 40
    function, wrong = compiled(fn, device="cuda"), places.copy()
    wrong[0, 33] = 40
    with pytest.raises(tf.errors.InvalidArgumentError) as on_cpu:
        compiled(fn)(table, tf.constant(wrong))
    with activity() as counts, pytest.raises(tf.errors.InvalidArgumentError) as on_gpu:
        function(table, tf.constant(wrong))
    assert counts["given_up"] == 1
    assert on_gpu.value.message == on_cpu.value.message
    assert line_of(fn, "tf.gather") in on_gpu.value.message
    assert_same(function(table, tf.constant(places)), tf.function(fn)(table, tf.constant(places)))


def test_a_failing_row_stops_one_that_would_never_end():
    def count(start):
        while start != 0:
            start = start + 0 * (10 // (start - 5))
        return start

    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        compiled(lambda starts: tf.map_fn(count, starts), device="cuda")(tf.constant([5] + [1] * 31))


def test_an_empty_batch():
    function = compiled(smooth, device="cuda", input_signature=[tf.TensorSpec([3, None, 2])])
    for rows in (0, 1, 5):
        assert_same(function(normal(0, 3, rows, 2)), tf.function(smooth)(normal(0, 3, rows, 2)))


def test_no_steps_leave_no_sums_over_rows():
    def losses(x, steps):
        found = tf.TensorArray(tf.float32, steps, element_shape=[])
        for step in tf.range(steps):
            x = tf.tanh(x)
            found = found.write(step, tf.reduce_mean(x * x))
        return x, found.stack()

    for steps in (0, tf.constant(0), 3):
        x = normal(0, 64, 2)
        assert_same(compiled(losses, device="cuda")(x, steps), tf.function(losses)(x, steps), 1e-5)


def test_a_loop_without_a_kernel_runs_on_the_cpu_and_says_why():
    def transform(x):
        for _ in tf.range(3):
            x = tf.signal.fft(x) / 6
        return x

    x = normal(0, 50, 32, dtype=np.complex64)
    check(transform, x, how="stays on the CPU: FFT has no code for a GPU", launches=0)


def test_a_variable_is_read_once_and_updated_on_the_cpu():
    def program(jit):
        rate = tf.Variable(0.5)

        @jit
        def step(x):
            scale = rate.read_value()
            for _ in tf.range(5):
                x = tf.tanh(scale * x)
            rate.assign_add(tf.reduce_mean(x * x))
            return x

        return [step(normal(seed, 100)) for seed in range(3)], rate.numpy()

    with activity() as counts:
        assert_same(program(compiled(device="cuda")), program(tf.function))
    assert counts["launches"] == 3


def test_random_batches():
    small = (seed for seed in itertools.count() if random_batches.Program(seed).rows <= 64)
    outcomes = [random_batches_on_gpu.check(seed) for seed in itertools.islice(small, 8)]
    assert sum(outcome.startswith("launched") for outcome in outcomes) >= 4


def test_random_grids():
    outcomes = [random_grids.check(seed) for seed in range(12)]
    assert sum(outcome.startswith("launched") for outcome in outcomes) >= 8
