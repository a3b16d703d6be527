"""Variables, as one thread sees them."""

import concurrent.futures

import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, normal


def test_updates_are_seen_on_both_sides():
    def program(jit):
        level, rate = tf.Variable(normal(0, 3)), tf.Variable(0.5)

        @jit
        def leak(steps):
            for _ in tf.range(steps):
                level.assign(level * rate + 1)
            return level.read_value()

        results = []
        for steps in 2, 0, 3, 1:
            results += [leak(tf.constant(steps)), level.read_value()]
            rate.assign_add(0.25)
            level.assign_add(tf.ones(3))
            level.scatter_add(tf.IndexedSlices([1.0], [0]))
        return results

    check_program(program)


def test_one_variable_under_two_names_is_one_variable():
    def program(jit):
        captured = tf.Variable(1)

        @jit
        def bump(first, second):
            first.assign_add(10)
            captured.assign_add(100)
            return first + 0, second + 0

        other = tf.Variable(2)
        # Tracing would take a capture that is also an argument for that argument.
        bump(other, other), bump(other, tf.Variable(3))
        pairs = [(captured, captured), (captured, other), (other, captured), (other, other)] * 3
        return [bump(*pair) for pair in pairs], captured.numpy(), other.numpy()

    # TensorFlow orders nothing between a capture and an argument that are the same variable.
    check_program(program, reference=lambda fn: fn)


def test_variables_that_share_their_first_value_stay_apart():
    start = tf.ones(4)
    changed, kept = tf.Variable(start), tf.Variable(start)
    assert_same(compiled(lambda: changed.assign_add(kept) + kept)(), 3 * start)
    assert_same((kept.read_value(), start), (tf.ones(4), tf.ones(4)))


@pytest.mark.parametrize(
    "wrap", [lambda fn: fn, lambda fn: tf.function(lambda n: fn(n))], ids=["eager", "graph"]
)
def test_updates_before_an_error_are_kept(wrap):
    count = tf.Variable(0)

    @compiled
    def run(limit):
        for _ in tf.range(5):
            tf.Assert(count.assign_add(1) < limit, ["too many"])

    with pytest.raises(tf.errors.InvalidArgumentError, match="too many"):
        wrap(run)(tf.constant(3))
    assert count.numpy() == 3
    wrap(run)(tf.constant(100))
    assert count.numpy() == 8


def test_an_uninitialised_variable_can_be_assigned_but_not_read():
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="tensorspool-test-uninitialised")
    variable = tf.Variable(0.0)
    handle._handle_data = variable.handle._handle_data
    read = compiled(lambda: tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32) + variable)
    with pytest.raises(tf.errors.OpError):
        read()
    compiled(lambda: tf.raw_ops.AssignVariableOp(resource=handle, value=4.0) and None)()
    assert read() == 4


def test_variables_of_strings_and_of_changing_shape():
    def program(jit):
        word, rows = tf.Variable("a"), tf.Variable([1], shape=[None])
        step = jit(lambda new: (word.assign(new), rows.assign(tf.concat([rows, rows], 0))))
        return [step(tf.constant(new)) for new in "bcd"], word.numpy(), rows.numpy()

    check_program(program)


def test_no_update_is_lost_between_threads():
    count = tf.Variable(0)
    bump = compiled(lambda: count.assign_add(1))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: int(bump()), range(2000)))
    assert sorted(seen) == list(range(1, 2001))
