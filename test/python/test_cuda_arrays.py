"""On a GPU, arrays and tapes whose length nothing bounds get room as they need it."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal
from on_gpu import ForeignArray, activity, check, needs_gpu

pytestmark = needs_gpu


def path_until(x, end):
    path, time = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=x.shape), 0.0
    while time < end:
        x, time = x + tf.sin(x + time) / 8, time + 0.25
        path = path.write(path.size(), x)
    return path.stack()


def path_until_settled(x, gap):
    path = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=x.shape)
    while tf.reduce_max(tf.abs(x)) > gap:
        x = x - tf.tanh(x) / 8
        path = path.write(path.size(), x)
    return path.stack()


@pytest.mark.parametrize(
    ("fn", "rows", "limits"),
    [
        (path_until, 70, [2.0, 50.0, 0.0]),
        (path_until_settled, 300, [1.0, 1e-6, 9.0]),
        (path_until_settled, 2500, [2.0, 1e-3, 9.0]),
    ],
)
def test_an_array_gets_more_room_once_and_only_its_rows_come_back(fn, rows, limits):
    function, x, launches = compiled(fn, device="cuda"), normal(0, rows), []
    short, long, none = map(tf.constant, limits)
    for limit in (short, long, long, none):
        with activity() as counts:
            path = function(x, limit)
        assert_same(path, tf.function(fn)(x, limit))
        assert (counts["given_up"], counts["to_host"]) == (0, path.numpy().nbytes + 8)
        launches.append(counts["launches"])
    assert launches[0] == launches[2] == launches[3] == 1 < launches[1]


def test_writes_may_leave_gaps():
    def spaced(x, steps):
        path = tf.TensorArray(tf.float32, 3, dynamic_size=True, element_shape=x.shape)
        for step in tf.range(steps):
            x = tf.tanh(x)
            path = path.write(step * step, x)
        return path.stack()

    for steps in (1, 20):
        check(spaced, normal(0, 50), tf.constant(steps), how="a thread for each row")


@pytest.mark.parametrize(("fn", "limit"), [(path_until, 20.0), (path_until_settled, 1e-2)])
def test_the_gradient_through_such_an_array(fn, limit):
    def gradient(x, limit):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(tf.square(fn(x, limit)))
        return tape.gradient(loss, x)

    check(gradient, normal(0, 300), tf.constant(limit), how="one kernel, with", tolerance=1e-4)


def test_each_step_of_a_map_has_an_array_of_its_own_length():
    def total_of_orbit(n):
        seen = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        while n != 1:
            seen, n = seen.write(seen.size(), n), tf.where(n % 2 == 0, n // 2, 3 * n + 1)
        return tf.reduce_sum(seen.stack())

    check(
        lambda starts: tf.map_fn(total_of_orbit, starts), tf.range(2, 99), how="a thread for each iteration"
    )


def test_such_an_array_stays_on_the_gpu():
    def by_row(x, end):
        return path_until(x, end), tf.transpose(path_until(x, end))

    x, end = normal(0, 70), tf.constant(12.0)
    with activity() as counts:
        got = compiled(by_row, device="cuda")(ForeignArray(x.numpy()), end)
    assert counts["to_host"] <= 16
    assert_same([np.asarray(each) for each in got], list(tf.function(by_row)(x, end)))


def test_a_failure_is_not_taken_for_a_lack_of_room():
    def endless(x, places):
        path, step = tf.TensorArray(tf.float32, 0, dynamic_size=True), 0
        while tf.reduce_max(x) < 9:
            x, step = tf.gather(x, places + step // 100), step + 1
            path = path.write(path.size(), x)
        return path.stack()

    with pytest.raises(tf.errors.InvalidArgumentError, match="= 300 is not in"):
        compiled(endless, device="cuda")(normal(0, 300), tf.range(300))


def test_a_write_far_past_the_end_leaves_the_function_usable():
    def last(x, place):
        path = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=x.shape)
        for _ in tf.range(2):
            x = tf.tanh(x)
            path = path.write(place, x)
        return path.stack()

    function, x = compiled(last, device="cuda"), normal(0, 4096)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="on the GPU"):
        function(x, tf.constant(2**30))
    assert_same(function(x, tf.constant(1)), tf.function(last)(x, tf.constant(1)))
