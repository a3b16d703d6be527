"""Loops over a batch, split by rows."""

import functools
import os
import signal
import threading

import numpy as np
import pytest
import random_batches
import tensorflow as tf
from comparing import assert_same, compiled, line_of, normal

import tensorspool
from tensorspool import _core

LANES, TILES = "rows at a time in SIMD lanes", "at a time through the whole loop"


@pytest.fixture(autouse=True)
def two_threads():
    tensorspool.set_thread_count(2)
    yield
    tensorspool.set_thread_count(None)


def forks(function, *args):
    before = _core.counters()["forks"]
    function(*args)
    return _core.counters()["forks"] - before


def spring(state, steps):
    path = tf.TensorArray(tf.float32, size=steps)
    for t in tf.range(steps):
        place, speed = state[:, 0], state[:, 1]
        state += 0.01 * tf.stack([speed, -tf.sin(place), place * speed], 1)
        path = path.write(t, state)
    return path.stack()


def rows_last(state, steps):
    for _ in tf.range(steps):
        state = tf.nn.softmax(tf.roll(state, 1, 0) * 3, 0) + tf.reduce_sum(state, 0) / 9
    return state


def noisy(state, steps):
    for t in tf.range(steps):
        state = 0.9 * state + tf.random.stateless_normal(tf.shape(state), [3, t])
    return state


def tracker(cov, steps):
    eye, size = tf.eye(2), tf.zeros(tf.shape(cov)[:1])
    for _ in tf.range(steps):
        spread = tf.einsum("bij,bkj->bik", cov, cov) + eye
        cov = tf.linalg.solve(spread, cov) + tf.linalg.cholesky(spread) / 4
        size += tf.linalg.slogdet(spread)[1] + tf.linalg.det(cov)
    return cov, size


def picks(worth, steps):
    rows, taken = tf.range(tf.shape(worth)[0]), tf.zeros_like(worth)
    for _ in tf.range(steps):
        at = tf.stack([rows, tf.argmax(worth - taken, 1, tf.int32)], 1)
        taken = tf.tensor_scatter_nd_add(taken, at, tf.abs(tf.gather_nd(worth, at)))
    return taken


def waiting(left, steps):
    left, count = tf.abs(left) * tf.cast(steps, tf.float32), 0
    while tf.reduce_any(left > 1):
        left, count = tf.where(left > 1, left - 1 + tf.sin(left) / 4, left), count + 1
    return left, count


def breaking(x, steps):
    done = tf.zeros_like(x, tf.bool)
    for _ in tf.range(steps):
        x = tf.where(done, x, tf.cos(x))
        done |= tf.abs(x - 0.739) < 1e-3
        if tf.reduce_all(done):
            break
    return x


def asking_first(x, steps):
    for _ in tf.range(steps):
        done = tf.abs(x - 0.739) < 1e-3
        x = tf.where(done, x, tf.cos(x))
        if tf.reduce_all(done):
            break
    return x


def shared_clock(x, steps):
    now, seen, means = 0.0, *(tf.TensorArray(tf.float32, 0, dynamic_size=True) for _ in range(2))
    end = tf.cast(steps, tf.float32) / 8
    while now < end:
        x, now = tf.sin(x + now), now + 0.125
        seen, means = seen.write(seen.size(), x), means.write(means.size(), tf.reduce_mean(x * x))
    return seen.stack(), means.stack(), now


def inner_scan(costs, steps):
    for _ in tf.range(steps):
        costs = tf.transpose(
            tf.scan(lambda best, cost: tf.minimum(best, 1) + tf.sin(cost), tf.transpose(costs))
        )
    return costs


def fitted(start, steps):
    rates = tf.constant([0.9, 0.2])
    with tf.GradientTape() as tape:
        tape.watch([start, rates])
        x, loss = start, 0.0
        for _ in tf.range(steps):
            x = rates[0] * x + rates[1] * tf.sin(x)
            loss += tf.reduce_mean(x * x)
    return loss, tape.gradient(loss, [start, rates])


@tf.autograph.experimental.do_not_convert
@functools.cache
def shared_weights():
    with tf.init_scope():
        return tf.Variable(normal(1, 48, 48) / 8)


def trained(h, steps):
    weights = shared_weights()
    with tf.GradientTape() as tape:
        states = tf.TensorArray(tf.float32, size=steps)
        for t in tf.range(steps):
            h = tf.tanh(h @ weights + 0.1)
            states = states.write(t, h)
        loss = tf.reduce_sum(states.stack()[:, :, 0])
    return loss, tape.gradient(loss, weights)


def checked(x, steps):
    for _ in tf.range(steps):
        x = tf.debugging.check_numerics(tf.sin(x) / x, "ratio")
        tf.debugging.assert_less(x, 2.0)
    return x


PROGRAMS = [
    (spring, [1000, 3], LANES),
    (rows_last, [5, 1000], LANES),
    (noisy, [1000, 2], LANES),
    (noisy, [3001], TILES),
    (tracker, [500, 2, 2], LANES),
    (picks, [1000, 6], LANES),
    (waiting, [5000], "rows that have finished stop early"),
    (breaking, [5000], "rows that have finished stop early"),
    (asking_first, [5000], "rows that have finished stop early"),
    (shared_clock, [5000], "sums over rows are added at the end"),
    (inner_scan, [300, 10], LANES),
    (fitted, [5000], LANES),
    (trained, [100, 48], TILES),
    (checked, [5000], LANES),
]


@pytest.mark.parametrize(("fn", "shape", "how"), PROGRAMS)
def test_a_call_forks_once_or_twice_whatever_its_steps(fn, shape, how):
    x, ours = normal(0, *shape), compiled(fn)
    assert how in str(ours.explain(x, tf.constant(1)))
    assert_same(ours(x, tf.constant(12)), tf.function(fn)(x, tf.constant(12)), 1e-4)
    assert 1 <= forks(ours, x, tf.constant(12)) == forks(ours, x, tf.constant(100)) <= 2


@pytest.mark.parametrize("fn", [spring, picks, fitted, trained])
def test_the_number_of_rows_may_be_unknown(fn):
    item = {spring: [3], picks: [6], fitted: [], trained: [48]}[fn]
    signature = [tf.TensorSpec([None, *item]), tf.TensorSpec([], tf.int32)]
    ours, reference = compiled(fn, input_signature=signature), tf.function(fn, input_signature=signature)
    assert "split along axis 0" in str(ours.explain(*signature))
    for rows in (0, 1, 15, 64, 65, 333):
        args = normal(rows, rows, *item), tf.constant(5)
        assert_same(ours(*args), reference(*args), 1e-4)


def test_an_axis_of_unknown_size_may_turn_out_to_broadcast():
    def pulled(x, goal):
        for _ in tf.range(50):
            x += 0.1 * tf.sin(goal - x)
        return x

    signature = [tf.TensorSpec([None, 2])] * 2
    ours, x = compiled(pulled, input_signature=signature), normal(0, 200, 2)
    assert LANES in str(ours.explain(*signature))
    for first, second in [(x, -x), (x, x[:1]), (x[:1], x)]:
        assert_same(ours(first, second), tf.function(pulled, input_signature=signature)(first, second))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Incompatible shapes"):
        ours(x, x[:100])


def test_the_error_is_that_of_the_earliest_step_and_not_of_the_first_row():
    def walk(places):
        total = tf.zeros([places.shape[1], 2])
        for t in tf.range(places.shape[0]):
            total = tf.sin(total) + tf.gather(tf.eye(5, 2), places[t])
        return total

    ours, places = compiled(walk), np.ones([40, 600], np.int32)
    assert LANES in str(ours.explain(places))
    places[30, 2], places[4, 590] = 77, 88
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[590\] = 88") as raised:
        ours(places)
    assert line_of(walk, "tf.gather") in raised.value.message


def test_a_check_fails_in_one_row():
    x = tf.tensor_scatter_nd_update(normal(0, 5000), [[4321]], [0.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="ratio"):
        compiled(checked)(x, tf.constant(12))


def test_a_loop_that_only_one_row_ends_by_its_error():
    def diverging(x, goes_on):
        while goes_on:
            x = tf.debugging.check_numerics(x * x, "square")
        return x

    with pytest.raises(tf.errors.InvalidArgumentError, match="square"):
        compiled(diverging)(tf.concat([tf.ones(9999), [2.0]], 0), tf.constant(True))


def test_a_sum_times_infinity_is_not_split_into_terms():
    def scaled(x, scale):
        total = 0.0
        for _ in tf.range(100):
            x = tf.sin(x) + 0.01
            total += scale * tf.reduce_sum(x)
        return total

    ours, x = compiled(scaled), normal(0, 5000) + 1
    assert "sums over rows" in str(ours.explain(x, tf.constant(1.0)))
    assert ours(x, tf.constant(np.inf)) == np.inf


@pytest.mark.parametrize("squash", [tf.sigmoid, tf.tanh])
def test_the_gradient_of_a_weight_that_each_step_squashes_is_a_sum_over_rows(squash):
    def gradient(x, weight):
        with tf.GradientTape() as tape:
            tape.watch(weight)
            for _ in tf.range(30):
                x = tf.sin(x) * squash(weight)
            loss = tf.reduce_mean(x * x)
        return tape.gradient(loss, weight)

    arguments = normal(0, 4096), tf.constant(2.0)
    assert "sums over rows are added at the end" in str(compiled(gradient).explain(*arguments))
    assert_same(compiled(gradient)(*arguments), tf.function(gradient)(*arguments), 1e-4)


def test_explain_names_the_op_that_mixes_the_rows():
    def flock(x):
        for _ in tf.range(100):
            x = tf.sin(x)
            x -= tf.reduce_mean(x, 0)
        return x * tf.reduce_sum(x)

    def unmasked(x):
        while tf.reduce_any(x > 1):
            x /= 2
        return x

    report = str(compiled(flock).explain(normal(0, 5000)))
    assert "not split: Mean sums over the rows, and the loop reads that sum" in report
    assert "x -= tf.reduce_mean(x, 0)" in report
    assert "a finished row may still change" in str(compiled(unmasked).explain(normal(0, 5000)))


def test_a_row_that_may_start_again_keeps_in_step():
    def restless(x, limit):
        running = x > limit
        while tf.reduce_any(running):
            x = tf.where(running, x / 2, x)
            running = x > 1
        return x

    # Most tiles have no row that runs at first.
    x = tf.concat([tf.fill([4999], 5.0), [100.0]], 0)
    assert_same(compiled(restless)(x, tf.constant(50.0)), tf.function(restless)(x, tf.constant(50.0)), 0)


@pytest.mark.parametrize(
    ("mask", "stops_alone"),
    [
        (lambda x: x[:, 1:2] > 1, True),
        (lambda x: x[:, -2, None] > 1, True),
        (lambda x: tf.reshape(x[:, 1], [-1, 1]) > 1, True),
        (lambda x: x[:, 1:2] > 0.5, False),
        (lambda x: x[:, 2:] > 1, False),
        (lambda x: (x[:, 1:] > 1)[:, 1:], False),
    ],
)
def test_a_mask_may_have_another_shape_than_the_test(mask, stops_alone):
    def shrink(x):
        while tf.reduce_any(x[:, 1] > 1):
            x = tf.where(mask(x) | (x[:, 1:2] > 1), x / 2, x)
        return x

    x = tf.concat([tf.tile([[1.0, 0.9, 50.0]], [4999, 1]), [[1.0, 100.0, 1.0]]], 0)
    assert_same(compiled(shrink)(x), tf.function(shrink)(x), 0)
    assert ("may still change" not in str(compiled(shrink).explain(x))) == stops_alone


def test_rows_that_draw_random_numbers_stop_alone():
    def arrivals(t):
        step, events = 0, tf.zeros_like(t)
        while tf.reduce_any(t < 3):
            events = tf.where(t < 3, events + 1, events)
            t = tf.where(t < 3, t + tf.random.stateless_uniform(t.shape, [1, step]), t)
            step += 1
        return t, events, step

    t = normal(0, 5000)
    assert LANES in str(compiled(arrivals).explain(t))
    assert_same(compiled(arrivals)(t), tf.function(arrivals)(t), 0)


def test_ctrl_c_stops_all_tiles():
    ours, x = compiled(rows_last), normal(0, 5, 1000)
    ours(x, tf.constant(1))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ours(x, tf.constant(2**31 - 1))
    assert_same(ours(x, tf.constant(3)), tf.function(rows_last)(x, tf.constant(3)))


def test_random_programs_with_a_batch_axis():
    seen = {random_batches.check(seed) for seed in range(40)}
    assert {"lanes", "tiles", "whole, mixed"} <= seen


@pytest.mark.parametrize(
    "place", [lambda t: t + 3, lambda t: 15 - t, lambda t: 2 * t, lambda t: t // 2, lambda t: (5 * t) % 8]
)
@pytest.mark.parametrize("starts_full", [False, True])
def test_a_tile_adds_to_the_elements_of_an_array_in_any_order(place, starts_full):
    def accumulate(x):
        sums = tf.TensorArray(tf.float32, size=20, element_shape=x.shape, clear_after_read=False)
        if starts_full:
            sums = sums.unstack(tf.stack([x] * 20))
        for t in tf.range(8):
            x = tf.sin(x) + sums.read(place(tf.maximum(t - 1, 0)))
            index = place(t)
            sums = sums.write(index, sums.read(index) + x)
        return sums.stack()

    x, function = normal(0, 4096), compiled(accumulate)
    assert "split along" in str(function.explain(x))
    assert_same(function(x), tf.function(accumulate)(x), 1e-4)
