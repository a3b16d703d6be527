"""An op whose result is unused raises its error exactly where TensorFlow would run it."""

import pytest
import tensorflow as tf
from comparing import compiled

BACK_ENDS = ["native", "xla"]
GUARDS = {
    "shape": lambda x, at: tf.ensure_shape(x[:at], [1]),
    "gather": lambda x, at: tf.gather(x, at),
    "write": lambda x, at: tf.TensorArray(tf.float32, 2).write(at, x).flow,
    "through others": lambda x, at: tf.identity(tf.exp(x[at])),
    "in a call": lambda x, at: tf.function(lambda: x[at])(),
    "in a branch": lambda x, at: tf.cond(at > 0, lambda: x[at], lambda: 0.0),
}


@pytest.mark.parametrize("backend", BACK_ENDS)
@pytest.mark.parametrize("guard", GUARDS)
def test_a_check_guards_an_update(guard, backend):
    total = tf.Variable(0.0)

    @compiled(backend=backend)
    def add(x, at):
        with tf.control_dependencies([GUARDS[guard](x, at)]):
            total.assign_add(1.0)

    add(tf.ones(2), tf.constant(1))
    with pytest.raises(tf.errors.InvalidArgumentError):
        add(tf.ones(2), tf.constant(2))
    assert total.numpy() == 1


def raises(function):
    try:
        function(tf.ones(2), tf.constant(3))
    except tf.errors.InvalidArgumentError:
        return True
    return False


@pytest.mark.parametrize("backend", BACK_ENDS)
@pytest.mark.parametrize("effect", ["none", "read", "write"])
def test_unused_results_of_loops_branches_and_calls(effect, backend):
    level = tf.Variable(0.0)
    work = {"none": lambda: 1.0, "read": lambda: level + 1, "write": lambda: level.assign_add(1.0)}[effect]

    def loop(x, count):
        unused, used = 0.0, 0.0
        for index in tf.range(count):
            unused += x[index]
            used += work()
        return used

    def branch(x, at):
        return tf.cond(at > 0, lambda: (x[at], x[0] + work()), lambda: (0.0, 0.0))[1]

    def call(x, at):
        return tf.function(lambda: (x[at], x[0] + work()))()[1]

    expected = [raises(tf.function(fn)) for fn in (loop, branch, call)]
    assert expected == [effect != "none", False, False]
    assert [raises(compiled(fn, backend=backend)) for fn in (loop, branch, call)] == expected


def test_a_read_fails_though_only_its_shape_is_used():
    def width(x, at):
        rows = tf.TensorArray(tf.float32, 2, infer_shape=False)
        for index in tf.range(2):
            rows = rows.write(index, x)
        return tf.shape(rows.read(at))

    assert raises(tf.function(width)) and raises(compiled(width))
