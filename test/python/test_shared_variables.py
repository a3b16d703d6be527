"""Variables that other threads, callbacks and datasets use while a call runs."""

import concurrent.futures
import threading

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, normal

import tensorspool

pytestmark = pytest.mark.filterwarnings("ignore:tensorspool leaves these ops")


def side_by_side(times, *jobs):
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: [job() for _ in range(times)], jobs))


def in_background(job):
    """A daemon, so that a loop that never ends fails its test and no more."""
    result = concurrent.futures.Future()
    threading.Thread(target=lambda: result.set_result(job()), daemon=True).start()
    return result


@pytest.mark.parametrize("dtype", [tf.int64, tf.float32, tf.complex128])
@pytest.mark.parametrize("steps", [1, 500])
def test_increments_of_a_loop_and_of_eager_code_all_count(dtype, steps):
    count, one = tf.Variable(tf.zeros([2], dtype)), tf.ones([2], dtype)

    @compiled
    def work(steps):
        for _ in tf.range(steps):
            count.assign_add(one)

    work(tf.constant(0))
    side_by_side(300, lambda: work(tf.constant(steps)), lambda: count.assign_sub(one))
    assert_same(count.read_value(), one * 300 * (steps - 1), tolerance=0)


def test_threads_that_write_different_rows_keep_each_other_s():
    table = tf.Variable(tf.zeros([200, 2], tf.int32))

    @compiled
    def fill_even_rows():
        for round in tf.range(1, 200):
            for row in tf.range(0, 200, 2):
                table[row].assign([round, row])

    def fill_odd_rows():
        for row in range(1, 200, 2):
            table.scatter_nd_add([[row]], [[199, row]])

    fill_even_rows.get_concrete_function()()
    side_by_side(3, fill_even_rows, fill_odd_rows)
    assert table.numpy().tolist() == [[199, row] if row % 2 == 0 else [597, 3 * row] for row in range(200)]


def test_a_loop_of_updates_gives_tensorflow_s_bits():
    start = [1e8, -0.0, np.inf, 1.5e-38, 3e38, 0.1, np.nan]
    changes = [[0, -0.0, 1, 0, 0, 0.3, 1], [-1e8, -0.0, 1, 1.5e-38, -3e38, 1e-9, 1]]
    changes += [[1e-3, -0.0, 1, -1.4e-38, -3e38, -0.4, 1]]

    def final_bits(jit):
        level = tf.Variable(start)

        @jit
        def run(changes):
            for change in changes:
                level.assign_add(change)

        run(tf.constant(changes))
        return level.numpy().tobytes()

    assert final_bits(compiled) == final_bits(tf.function)


@pytest.mark.parametrize("rows", [8, 40_000])
def test_every_kind_of_update_in_one_loop(rows):
    def program(jit):
        table = tf.Variable(normal(0, rows, 4))

        @jit
        def run(values):
            before, seen = table.read_value(), 0.0
            for i in tf.range(60):
                at, row = [i % 7], values[i : i + 1]
                table.scatter_add(tf.IndexedSlices(row, at))
                if i % 5 == 0:
                    table.scatter_max(tf.IndexedSlices(-row, at))
                if i % 11 == 0:
                    table.assign_sub(0.25 * table)
                if i == 40:
                    table.assign(table[::-1])
                table[i % 3, 1].assign(row[0, 0])
                seen += tf.reduce_sum(tf.gather(table, at))
            return before, seen

        return [run(normal(seed, 60, 4)) for seed in (1, 2)], table.read_value()

    check_program(program)


@pytest.mark.parametrize("updates_before", [0, 50])
def test_a_failed_scatter_changes_nothing(updates_before):
    table = tf.Variable([0, 0, 0])

    @compiled
    def run(count, rows):
        for _ in tf.range(count):
            table.scatter_add(tf.IndexedSlices([1], [2]))
        table.scatter_add(tf.IndexedSlices([5, 5], rows))

    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.constant(updates_before), tf.constant([0, 3]))
    assert table.numpy().tolist() == [0, 0, updates_before]


def test_a_critical_section_is_compiled_and_excludes_eager_code():
    count, lock = tf.Variable(0), tf.CriticalSection()

    def bump():
        return lock.execute(lambda: count.assign(count + 1) + 0)

    @compiled
    def work():
        for _ in tf.range(100):
            bump()

    work()
    side_by_side(5, work, work, lambda: [bump() for _ in range(100)])
    assert count.numpy() == 1600


def test_an_error_unlocks_a_critical_section():
    count, lock = tf.Variable(0), tf.CriticalSection()
    pick = compiled(lambda at: lock.execute(lambda: count.assign_add(tf.gather([1, 2], at)) + 0))
    with pytest.raises(tf.errors.InvalidArgumentError):
        pick(tf.constant(2))
    assert in_background(lambda: pick(tf.constant(1))).result(60) == 2


@pytest.mark.parametrize("exit", ["condition", "break", "assertion"])
def test_a_loop_that_polls_sees_other_threads(exit):
    stop, message, weights = tf.Variable(True), tf.Variable(0.0), tf.Variable(tf.eye(2))

    @compiled
    def wait():
        state, heard = tf.ones([1, 2]), 0.0
        if exit == "condition":
            while not stop:
                state @= weights
            return message + 0
        for _ in tf.range(2**62, dtype=tf.int64):
            state @= weights
            is_stopped = stop.read_value()
            with tf.control_dependencies([is_stopped]):
                heard = message + 0
            if exit == "assertion":
                tf.Assert(not is_stopped, [heard])
            elif is_stopped:
                break
        return heard

    def outcome():
        try:
            return float(wait())
        except tf.errors.InvalidArgumentError as error:
            return float(error.message.split("[")[1].split("]")[0])

    outcome()
    stop.assign(False)
    waiting = in_background(outcome)
    with pytest.raises(TimeoutError):
        waiting.result(0.05)
    message.assign(7.0)
    stop.assign(True)
    assert waiting.result(60) == 7


def test_a_call_that_waits_lets_another_update_its_variables():
    spins, stop = tf.Variable(0, dtype=tf.int64), tf.Variable(False)

    @compiled
    def wait():
        count = tf.constant(0, tf.int64)
        while not stop:
            spins.assign_add(1)
            count += 1
        return count

    waiting = in_background(wait)
    while spins < 2:  # Its updates show while it runs.
        assert not waiting.done()
    in_background(compiled(lambda: [spins.assign_add(10), stop.assign(True)])).result(60)
    assert waiting.result(60) + 10 == spins


def test_a_call_stops_a_loop_that_writes_the_variable_that_it_polls():
    state, one = tf.Variable([0, 0], dtype=tf.int64), tf.constant([1], tf.int64)

    @compiled
    def work():
        count = tf.constant(0, tf.int64)
        while state[0] == 0:
            state.scatter_nd_add([[1]], one)
            count += 1
        return count

    working = in_background(work)
    while state[1] < 10:
        assert not working.done()
    in_background(compiled(lambda: state.scatter_nd_update([[0]], one))).result(60)
    assert working.result(60) == state[1]


@pytest.mark.parametrize("width", [2, 200])
@pytest.mark.parametrize("rounds", [None, 3])
def test_a_loop_sees_its_weights_change_and_loses_no_step(width, rounds):
    """The loop keeps its turn on `calls` no longer than it keeps its weights."""
    matrix, calls = tf.Variable(tf.eye(width)), tf.Variable(0)

    def settle(x):
        sums, steps = tf.TensorArray(tf.float32, 0, dynamic_size=True), 0
        while tf.reduce_sum(x) > 0.1 * width:
            x, steps = x @ tf.transpose(matrix), steps + 1
            if x[0, 0] < 1:
                sums = sums.write(sums.size(), x[0, 0])
        return sums.stack()

    @compiled
    def run(x):
        calls.assign_add(1)
        if rounds is None:
            return settle(x)
        found = tf.zeros(4)
        for _ in tf.range(rounds):
            found = tf.ensure_shape(settle(x + 0 * found[0]), [4])
        return found

    running = in_background(lambda: run(tf.ones([1, width])))
    while calls < 1:
        assert not running.done()
    in_background(compiled(lambda: [calls.assign_add(1), matrix.assign(0.5 * tf.eye(width))])).result(60)
    assert running.result(60).numpy().tolist() == [0.5, 0.25, 0.125, 0.0625]


def test_a_loop_that_draws_from_a_generator_sees_its_weights_change():
    matrix, generator = tf.Variable(tf.eye(2)), tf.random.Generator.from_state([0, 0, 1], "philox")

    @compiled
    def settle(x):
        steps, noise = tf.constant(0, tf.int64), 0.0
        while tf.reduce_sum(x) > 1:
            x, steps, noise = x @ matrix, steps + 1, generator.normal([])
        return steps, noise

    running = in_background(lambda: settle(tf.ones([1, 2])))
    while generator.state[0] == 0:
        assert not running.done()
    matrix.assign(tf.zeros([2, 2]))
    steps, _ = running.result(60)
    assert generator.state[0] == 256 * steps


@pytest.mark.parametrize("mapped", [False, True])
def test_rows_that_end_by_their_weights_see_them_change(mapped):
    matrix = tf.Variable(tf.eye(4))

    def settle(x):
        while tf.reduce_any(x > 0.1):
            x = tf.where(x > 0.1, x @ matrix, x)
        return x

    run = compiled(lambda x: tf.map_fn(lambda row: settle(row[None])[0], x) if mapped else settle(x))
    x = tf.ones([2048, 4])
    assert "another thread may assign to it" in str(run.explain(x))
    running = in_background(lambda: run(x))
    with pytest.raises(concurrent.futures.TimeoutError):
        running.result(0.2)
    matrix.assign(0.5 * tf.eye(4))
    assert_same(running.result(60), x / 16, 0)


def test_a_counted_loop_follows_a_set_point_but_an_earlier_read_does_not():
    target, stop = tf.Variable(0.0), threading.Event()

    @compiled
    def follow(steps):
        first, last, moves, drift = target.read_value(), 0.0, 0, 0.0
        for step in tf.range(steps):
            now = target.read_value()
            moves += tf.cast((now != last) & (step > 0), tf.int32)
            last, drift = now, tf.maximum(drift, tf.abs(first - tf.sin(drift) * 0))
        return moves, drift - first

    def move():
        while not stop.is_set():
            target.assign_add(1)

    in_background(move)
    results = (follow(tf.constant(1_000_000)) for _ in range(200))
    moved = next((each for each in results if each[0] > 1), None)
    stop.set()
    assert moved is not None
    assert moved[1] == 0


def test_calls_that_replace_a_variable_after_a_long_loop_take_turns():
    count = tf.Variable(0)

    @compiled
    def work(steps):
        total, x = count.read_value(), 0.0
        for _ in tf.range(steps):
            total, x = total + 1, tf.cos(x)
        count.assign(total)
        return x

    side_by_side(2, *[lambda: work(tf.constant(1_000_000))] * 2)
    assert count.numpy() == 4_000_000


def test_long_calls_that_replace_a_variable_take_turns():
    count = tf.Variable(0)

    @compiled
    def work(steps):
        for _ in tf.range(steps):
            count.assign(count + 1)

    side_by_side(2, *[lambda: work(tf.constant(1_000_000))] * 2)
    assert count.numpy() == 4_000_000


def test_a_callback_reaches_variables_that_it_is_not_passed():
    def program(jit):
        level, seen = tf.Variable(0), []

        def callback():
            seen.append(int(level))
            level.assign_add(100)
            return np.int32(0)

        @jit
        def run():
            total = 0
            for _ in tf.range(3):
                for _ in tf.range(4):
                    level.assign_add(1)
                total += tf.ensure_shape(tf.numpy_function(callback, [], tf.int32), []) + level
            return total

        return run(), seen, level.numpy()

    check_program(program, reference=lambda fn: fn, fallback=True)


@pytest.mark.parametrize("steps", [[3, 3], [100, 100, 70, 130], [3000, 3000]])
def test_a_generator_gives_tensorflow_s_numbers_and_state(steps):
    def program(jit):
        generator = tf.random.Generator.from_seed(4)

        @jit
        def draw(count):
            return tf.map_fn(lambda i: generator.uniform([i % 2 + 1], 0, 2**30, tf.int32)[0], tf.range(count))

        return [(draw(tf.constant(count)), generator.state.read_value()) for count in steps]

    check_program(program)


@pytest.mark.parametrize("steps", [1, 200])
def test_a_generator_never_gives_two_threads_one_number(steps):
    generator = tf.random.Generator.from_seed(4)

    def one(_=None):
        return generator.uniform_full_int([], tf.int64)

    draw = compiled(lambda count: tf.map_fn(one, tf.range(count), fn_output_signature=tf.int64))
    counts = iter(np.random.default_rng(0).integers(steps // 2 + 1, steps + 1, 200, np.int32))
    ours, theirs = side_by_side(200, lambda: draw(tf.constant(next(counts))), one)
    numbers = np.concatenate([*ours, np.array(theirs)])
    assert len(set(numbers)) == len(numbers)


def test_a_dataset_built_outside_shares_a_generator_with_the_step():
    generator = tf.random.Generator.from_seed(1)
    noise = iter(tf.data.Dataset.range(50).map(lambda _: generator.uniform_full_int([], tf.int64)))

    @tensorspool.function
    def run():
        def step(_):
            return tf.stack([next(noise), generator.uniform_full_int([], tf.int64)])

        return tf.map_fn(step, tf.range(50), fn_output_signature=tf.int64)

    assert len(set(run().numpy().ravel())) == 100


@pytest.mark.parametrize("steps", [1, 3])
def test_many_variables_are_updated_together_and_lose_nothing(steps):
    def program(jit):
        sums, lows, copies = ([tf.Variable(tf.zeros([n % 3 + 1])) for n in range(6)] for _ in range(3))
        wide, count = tf.Variable(tf.zeros([30_000])), tf.Variable(0)

        @jit
        def update():
            for _ in tf.range(steps):
                for index, (total, low, copy) in enumerate(zip(sums, lows, copies, strict=True)):
                    total.assign_add(tf.ones_like(total) * index)
                    copy.assign(copy + low.assign_sub(tf.ones_like(low)))
                    wide.assign_add(tf.ones_like(wide))
                count.assign_add(1)

        update()
        side_by_side(100, update, lambda: sums[4].assign_add([0.5, 2.0]))
        return [each.read_value() for each in (*sums, *lows, *copies, wide, count)]

    check_program(program, tolerance=0)
