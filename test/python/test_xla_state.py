"""Variables and random numbers under the XLA back end."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, normal
from tensorflow.python.framework import op_def_registry

import tensorspool

xla = functools.partial(compiled, backend="xla")


def call_beside(act, function, *args):
    """Another thread acts once a first call has read its variables, while XLA compiles it."""
    compiled = function.get_concrete_function(*args)._inference_function.executable().function
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(function, *args)
        while compiled.runs == 0 and not call.done():
            pass
        act()
        return call.result()


def test_updates_by_others_during_a_call_are_kept():
    count, level, table = tf.Variable(0), tf.Variable([0.0, 0.0]), tf.Variable([0.0, 0.0, 0.0])

    @xla
    def work(n):
        for _ in tf.range(n):
            count.assign_add(1)
            level.assign_sub([0.5, 0.0])
        table.scatter_nd_update([[0]], [7.0])

    def update():
        count.assign_add(100), level.assign_add([8.0, 8.0]), table[2].assign(9.0)

    call_beside(update, work, tf.constant(3))
    assert_same([count, level, table], [tf.constant(103), tf.constant([6.5, 8]), tf.constant([7.0, 0, 9])], 0)


def test_increments_end_exactly_where_tensorflow_does():
    def program(jit):
        level = tf.Variable([1e8, 0.1, np.inf, -3e38, 1.0, -0.0])

        @jit
        def add(rows):
            for row in rows:
                level.assign_add(row)

        add(tf.constant([[-1e8, 0.7, 1, 3e38, np.inf, -0.0], [1.25, -0.3, 1, 3e38, 1, -0.0]]))
        return level.numpy().view(np.int32)

    check_program(program, backend="xla")


def test_scatters_by_coordinates():
    def program(jit):
        table = tf.Variable(normal(0, 3, 2))

        @jit
        def update(at):
            table.scatter_nd_update([[at]], [[1.0, 2.0]])
            table.scatter_nd_add([[at, 1], [0, 0], [0, 0]], [1.0, 2.0, 3.0])
            return table.gather_nd([[at, 0]])

        with pytest.raises(tf.errors.InvalidArgumentError):
            jit(lambda at: table.scatter_nd_update([[at]], [[1.0, 2.0]]))(tf.constant(3))
        return update(tf.constant(2)), table.numpy()

    check_program(program, backend="xla")


def test_slices_factors_and_batches_of_a_variable():
    def program(jit):
        table = tf.Variable(normal(0, 4, 5))

        @jit
        def update(rows):
            table[0].assign(tf.range(5.0))
            table[1:, ::-2].assign(2.0)
            for k in tf.range(5):
                table[:, k].assign(tf.sin(table[:, k - 1]))
                chosen = rows[: k % 3 + 1]
                table.scatter_mul(tf.IndexedSlices(tf.gather(table, chosen) + 1, chosen))
                table.scatter_div(tf.IndexedSlices(3.0, chosen))
            return tf.gather(table, [[0], [4], [2], [1]], batch_dims=1)

        return update(tf.constant([3, 0, 3])), table

    check_program(program, backend="xla")


def test_sums_over_unique_rows_in_a_loop():
    def program(jit):
        table = tf.Variable(normal(0, 6, 2))

        @jit
        def update(batches):
            for words in batches:
                rows, places = tf.unique(words)
                sums = tf.math.unsorted_segment_sum(tf.gather(table, words), places, tf.shape(rows)[0])
                table.scatter_sub(tf.IndexedSlices(sums * sums, rows))

        update(tf.constant([[1, 1, 5], [0, 2, 3], [4, 4, 4]]))
        return table

    check_program(program, backend="xla")


def test_optimizers():
    def program(jit):
        steps, variables = [], []
        for name in [op for op in dir(tf.raw_ops) if op.startswith("ResourceApply")]:
            given = {"use_nesterov": True} if name.endswith(("Adam", "Momentum")) else {}
            for index, each in enumerate(op_def_registry.get(name).input_arg):
                if each.type == tf.resource:
                    variables.append(tf.Variable(tf.abs(normal(index, 3)) / 4 + (each.name != "mg")))
                    given[each.name] = variables[-1].handle
                else:
                    special = {
                        "grad": normal(9, 3),
                        "delta": normal(9, 3),
                        "lr_power": -0.5,
                        "global_step": 2,
                    }
                    given[each.name] = special.get(each.name, 0.1 + 0.05 * index)
            steps.append(functools.partial(getattr(tf.raw_ops, name), **given))

        @jit(autograph=False)
        def train():
            for step in steps * 2:
                step()

        train()
        return variables

    check_program(program, backend="xla")


@pytest.mark.parametrize("outer", [lambda fn: fn, tf.function], ids=["eager", "graph"])
def test_updates_before_an_error_are_kept_and_those_after_it_are_not_made(outer):
    def program(jit):
        count, last, table = tf.Variable(0), tf.Variable(0.0), tf.Variable(tf.zeros([4, 2]))

        @jit
        def record(x):
            for i in tf.range(4):
                with tf.control_dependencies([count.assign_add(1)]):
                    value = tf.debugging.check_numerics(x[i], "x")
                last.assign(value)
                table[i, 0].assign(value)
                table.scatter_nd_add([[i, 1]], [value])
                count.assign_sub(tf.cast(value, tf.int32))
                tf.raw_ops.ResourceApplyGradientDescent(var=last.handle, alpha=0.5, delta=value)

        with pytest.raises(tf.errors.InvalidArgumentError, match="NaN"):
            outer(lambda x: record(x))(tf.constant([10.0, 20.0, np.nan, 40.0]))
        return count, last, table

    counted = tf.constant(-27), tf.constant(10.0), tf.constant([[10.0, 10], [20, 20], [0, 0], [0, 0]])
    assert_same(program(xla), counted, 0)


def test_a_variable_keeps_the_shape_that_it_had_at_an_error():
    log = tf.Variable([0.0], shape=tf.TensorShape(None))

    @xla
    def extend(x, last):
        log.assign(tf.concat([log, [1.0]], 0))
        log.assign(last * tf.debugging.check_numerics(x, "x"))

    with pytest.raises(tf.errors.InvalidArgumentError):
        extend(tf.constant(np.nan), tf.ones(5))
    with pytest.raises(tensorspool.UnsupportedError, match="rank"):
        extend(tf.constant(np.nan), tf.ones([1, 1]))
    assert log.numpy().tolist() == [0, 1]
    extend(tf.constant(2.0), tf.ones([1, 1]))
    assert log.numpy().tolist() == [[2]]


def test_a_loop_that_waits_for_another_thread_is_refused():
    stop, steps = tf.Variable(False), tf.Variable(0)

    def tests_first():
        while not stop:
            steps.assign_add(1)

    def breaks():
        while tf.constant(True):
            steps.assign_add(1)
            if stop:
                break

    for wait in xla(tests_first), xla(breaks):
        stop.assign(False)
        with pytest.raises(tensorspool.UnsupportedError, match="another thread"):
            wait()
        stop.assign(True)
        wait()
    assert steps.numpy() == 1


GUARDS = {
    "ensure_shape": lambda x: tf.ensure_shape(x, [2]),
    "gather": lambda x: tf.gather([1, 2, 3], tf.size(x)),
    "write": lambda x: tf.TensorArray(tf.float32, 3).write(tf.size(x), 1.0).flow,
    "product": lambda x: tf.matmul(x[None], tf.ones([2, 2])),
    "sum": lambda x: x + [1.0, 2.0],
}


@pytest.mark.parametrize("name", GUARDS)
def test_an_unused_op_that_guards_an_update_raises(name):
    total = tf.Variable(0.0)

    @xla(input_signature=[tf.TensorSpec([None])])
    def add_pair(x):
        with tf.control_dependencies([GUARDS[name](x)]):
            total.assign_add(tf.reduce_sum(x))

    add_pair(tf.ones(2))
    with pytest.raises(tf.errors.InvalidArgumentError):
        add_pair(tf.ones(3))
    assert total.numpy() == 2


def test_a_generator_gives_the_numbers_of_tensorflow():
    def program(jit):
        generator = tf.random.Generator.from_state([-300, 0, 5], "philox")

        @jit
        def draw(n):
            total = tf.zeros([3])
            for _ in tf.range(n):
                total += generator.normal([3])
            return total, generator.uniform([2], 0, 1000, tf.int32)

        return draw(tf.constant(2)), draw(tf.constant(1)), generator.state.numpy()

    check_program(program, backend="xla")


def test_threads_never_share_the_numbers_of_a_generator():
    generator = tf.random.Generator.from_seed(1)
    draw = xla(lambda: generator.uniform_full_int([]))
    draw()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: int(draw()), range(200)))) == 200


def test_a_generator_shares_no_number_with_a_draw_during_the_call():
    generator, others = tf.random.Generator.from_seed(1), []

    @xla
    def draw(n):
        numbers = tf.TensorArray(tf.uint64, n)
        for i in tf.range(n):
            numbers = numbers.write(i, generator.uniform_full_int([4]))
        return numbers.stack()

    ours = call_beside(lambda: others.append(generator.uniform_full_int([4])), draw, tf.constant(3))
    later = generator.uniform_full_int([4])
    assert len(set(np.concatenate([*ours, *others, later]))) == 20
    assert generator.state.numpy().tolist() == [1 + 20 * 256, 0, 0]


def test_seeded_ops_follow_the_sequence_of_tensorflow():
    def program(jit):
        @jit
        def draw(n):
            total = tf.zeros([3])
            for _ in tf.range(n):
                total += tf.random.normal([3], seed=7)
            return total, tf.random.uniform([5], seed=7), tf.random.uniform([2], 0, 99, tf.int64)

        tf.random.set_seed(1)
        first = draw(tf.constant(2)), draw(tf.constant(1))
        tf.random.set_seed(1)
        again = draw(tf.constant(2))
        tf.random.set_seed(None)
        return first, again

    check_program(program, backend="xla")


def test_equal_seeds_give_equal_samples_of_every_kind():
    def samples():
        return tf.random.truncated_normal([8], seed=3), tf.random.categorical([[0.0] * 50], 8, seed=3)

    pair = xla(lambda: (samples(), samples()))
    first, second = pair(), pair()
    assert_same(*first, 0)
    assert not any(np.array_equal(*both) for both in zip(first[0], second[0], strict=True))
