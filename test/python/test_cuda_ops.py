"""Ops that a GPU's kernel does in another way than the CPU."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal
from on_gpu import activity, check, needs_gpu

pytestmark = needs_gpu


@pytest.mark.parametrize(("rows", "classes", "count"), [(50, 3, 1), (41, 40, 3), (3000, 6, 1)])
def test_categorical_samples_are_the_cpus(rows, classes, count):
    """Which are TensorFlow's for the same number of threads. The most rows are shared among those."""

    def chain(state, logits):
        for step in tf.range(3):
            drawn = tf.random.stateless_categorical(
                tf.gather(logits, state), count, tf.stack([step, 1]), tf.int32
            )
            state = tf.reduce_sum(drawn, 1) % classes
        return state

    logits = normal(0, classes, classes).numpy()
    logits[0, 1], logits[1, 0], logits[1, 2], logits[2] = -np.inf, np.nan, np.inf, -np.inf
    arguments = tf.range(rows) % classes, tf.constant(logits)
    with activity() as counts:
        assert_same(compiled(chain, device="cuda")(*arguments), compiled(chain)(*arguments))
    assert (counts["launches"], counts["given_up"]) == (1, 0)
    if rows < 100:
        check(chain, *arguments, how="for each row")


def test_stateful_draws_are_tensorflows_at_each_call():
    def walk(x, steps):
        def outer(step, x):
            def inner(each, x):
                return each + 1, x * tf.random.uniform(x.shape, seed=5) + tf.random.normal([], seed=6)

            _, x = tf.while_loop(lambda each, _: each < 4, inner, (1, x), parallel_iterations=1)
            return step + 1, x + tf.cast(tf.random.uniform(x.shape, 0, 9, tf.int32, seed=7), tf.float32)

        return tf.while_loop(lambda step, _: step < steps, outer, (0, x), parallel_iterations=1)[1]

    def calls(jit):
        tf.random.set_seed(1)
        function = jit(walk)
        return [function(normal(0, 70, 2), tf.constant(steps)) for steps in (3, 0, -2, 2)]

    try:
        with activity() as counts:
            assert_same(calls(functools.partial(compiled, device="cuda")), calls(tf.function))
    finally:
        tf.random.set_seed(None)
    assert (counts["launches"], counts["given_up"]) == (4, 0)


@pytest.mark.parametrize("ends", [(0, 7, 2), (5, -1, -1), (9, 0, -4)])
def test_stateful_draws_after_an_error_go_on_as_on_the_cpu(ends):
    def walk(x, fails_at):
        for step in tf.range(*ends):
            x = x / 2 + tf.random.normal(x.shape, seed=3)
            x += tf.gather([1.0], tf.cast(step == fails_at, tf.int32))
        return x

    def calls(device):
        function, x = compiled(walk, device=device), normal(0, 60)
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(x, tf.constant(ends[0] + ends[2]))
        return function(x, tf.constant(99))

    with activity() as counts:
        assert_same(calls("cuda"), calls("cpu"))
    assert (counts["launches"], counts["given_up"]) == (2, 1)


def test_unseeded_draws_never_repeat():
    def noise(x):
        return tf.scan(lambda _, step: step + tf.random.uniform([200], dtype=tf.float64), x, x[0])

    function, zeros = compiled(noise, device="cuda"), tf.zeros([5, 200], tf.float64)
    with activity() as counts:
        assert len(np.unique([function(zeros), function(zeros)])) == 2000
    assert counts["launches"] == 2


def test_draws_that_only_some_steps_make_stay_on_the_cpu():
    def sometimes(x):
        for step in tf.range(4):
            if step % 2 == 0:
                x += 0 * tf.random.normal(x.shape)
        return x

    check(sometimes, normal(0, 300), how="RandomStandardNormal is stateful", launches=0)


@pytest.mark.parametrize(("width", "k"), [(5, 5), (12, 2), (70, 70), (300, 3)])
@pytest.mark.parametrize("dtype", [tf.float32, tf.int64])
def test_the_greatest_elements_come_in_order_and_equal_ones_by_index(width, k, dtype):
    def ranked(x):
        first = tf.zeros([6, k], dtype), tf.zeros([6, k], tf.int32)
        return tf.scan(lambda best, step: tuple(tf.math.top_k(step + best[0][:, :1], k)), x, first)

    check(ranked, tf.cast(tf.round(3 * normal(0, 2, 6, width)), dtype), how="for each row", tolerance=0)


def test_nan_is_ranked_as_on_the_cpu():
    def order(x):
        return tf.map_fn(lambda row: tf.math.top_k(row, 6).indices, x, tf.int32)

    x = tf.constant(np.random.default_rng(0).choice(np.float32([np.nan, -np.inf, -0.0, 0, 1]), [40, 6]))
    with activity() as counts:
        assert_same(compiled(order, device="cuda")(x), compiled(order)(x))
    assert counts["launches"] == 1


def by_segments(x, places):
    for step in tf.range(3):
        x = (
            x / 2
            + tf.gather(tf.math.unsorted_segment_sum(x, places[step, :, 0] - 1, 3), places[step, :, 1]) / 99
        )
    return x


def by_coordinates(x, places):
    for step in tf.range(3):
        x = x / 2 + tf.gather_nd(x, places[step])[:, None]
    return x


@pytest.mark.parametrize("rows", [100, 1500])
@pytest.mark.parametrize("fn", [by_segments, by_coordinates])
def test_rows_that_meet_through_indices(fn, rows):
    x, places = normal(0, rows, 3), np.random.default_rng(0).integers(0, 3, [3, rows, 2])
    check(fn, x, tf.constant(places), how="where rows meet", tolerance=1e-4)
    places[1, 7, 0] = rows
    messages = []
    for device in ("cpu", "cuda"):
        with pytest.raises(tf.errors.InvalidArgumentError) as raised:
            compiled(fn, device=device)(x, tf.constant(places))
        messages.append(raised.value.message)
    assert messages[0] == messages[1]


@pytest.mark.parametrize("side", [20, 60])
def test_running_sums_are_shared_out_by_lines(side):
    def integrate(x):
        for _ in tf.range(2):
            x = tf.cumsum(tf.cumsum(x, 0), 1, exclusive=True, reverse=True) / side
        return x

    check(integrate, normal(0, side, side), how="where rows meet")


def test_a_gather_from_an_unstacked_tensor():
    def pairs(x, sequence):
        array = tf.TensorArray(tf.float32, 5).unstack(sequence)
        for step in tf.range(4):
            x = tf.sin(x) + tf.reduce_prod(array.gather([step + 1, step]), 0)
        return x

    check(pairs, normal(0, 80), normal(1, 5, 80), how="a thread for each row")
