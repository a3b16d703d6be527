"""Independent steps that run side by side, one in each lane of a vector."""

import platform

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal

COUNTS = [0, 1, 7, 16, 37, 300]


def newton(x):
    def step(root, _):
        better = (root + (tf.abs(x) + 0.1) / root) / 2
        return better, better - root

    return tf.while_loop(lambda _, change: tf.abs(change) > 1e-4, step, (tf.ones_like(x), tf.ones_like(x)))[0]


def collatz(x):
    n, steps = tf.cast(tf.abs(x) * 20, tf.int32) + 1, 0
    while n != 1:
        if n % 2 == 0:
            n //= 2
        else:
            n = 3 * n + 1
        steps += 1
        if steps > 60:
            break
    return tf.cast(steps, x.dtype)


def escape(x):
    c, z, count = tf.complex(x / 2, x * x / 4), tf.constant(0j, tf.complex64), 0.0
    while count < 12 and tf.abs(z) < 2:
        z, count = z * z + c, count + 1
    return count


def guarded(x):
    """Idle lanes must neither divide by zero nor read outside the table."""
    n, table = tf.cast(x * 9, tf.int32), tf.range(10.0) ** 2
    total = tf.cond(n != 0, lambda: tf.cast(100 // n, tf.float32), lambda: 0.5)
    for i in tf.range(tf.maximum(n, 0)):
        for j in tf.range(i % 3):
            total += tf.cond(i + j < 10, lambda i=i, j=j: table[i + j], lambda: x)
    return tf.switch_case(n % 3, [lambda: total, lambda: -total, lambda: tf.sin(x * 5000)])


def walk(x):
    seed, place = tf.cast(x * 1000, tf.int32), tf.stack([x, 1.0, -x])
    for t in tf.range(20):
        place = 0.9 * tf.roll(place, 1, 0) + tf.random.stateless_normal([3], [seed, t])
    return tf.tensor_scatter_nd_add(place, [[seed % 3]], [1.0])[seed % 2]


def formula(x):
    return tf.math.erfc(x) * tf.math.lgamma(x * x + 1) + tf.cast(tf.cast(x, tf.float16) * 3, x.dtype)


def mapping(step, **options):
    return compiled(lambda xs: tf.map_fn(step, xs), **options)


def runs_in_lanes(function, *args):
    return "@lanes" in function.explain(*args).stages["llvm"]


@pytest.mark.parametrize("step", [newton, collatz, escape, guarded, walk, formula])
def test_steps_with_branches_and_loops_of_their_own(step):
    signature, xs = [tf.TensorSpec([None])], normal(0, max(COUNTS))
    ours, want = mapping(step, input_signature=signature), tf.function(lambda xs: tf.map_fn(step, xs))(xs)
    assert runs_in_lanes(ours, xs)
    whole = ours(xs)
    assert_same(whole, want)
    for count in COUNTS:
        assert_same(ours(xs[:count]), whole[:count], tolerance=0)


@pytest.mark.parametrize("cpu", ["", "x86-64"] if platform.machine() == "x86_64" else [""])
def test_doubles_at_each_vector_width(cpu):
    xs, ours = normal(0, 101, dtype=np.float64), mapping(newton, _compiler={"cpu": cpu})
    assert runs_in_lanes(ours, xs)
    assert_same(ours(xs), tf.map_fn(newton, xs), tolerance=0)


def test_rows_of_unknown_length_and_several_results():
    def smooth(rows, rates):
        def step(item):
            row, rate = item
            level = 0.0
            for t in tf.range(tf.shape(row)[0]):
                level += rate * (row[t] - level)
            return tf.stack([level, rate]), level > 0

        return tf.map_fn(step, (rows, rates), fn_output_signature=(tf.TensorSpec([2]), tf.bool))

    args = normal(0, 43, 9), tf.sigmoid(normal(1, 43))
    ours = compiled(smooth, input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None])])
    assert runs_in_lanes(ours, *args)
    assert_same(ours(*args), tf.function(smooth)(*args))
    with pytest.raises(tf.errors.InvalidArgumentError):
        ours(args[0], args[1][:20])


@pytest.mark.parametrize("count", [None, 50])
def test_steps_with_arrays_and_scans_of_their_own(count):
    def step(item):
        row, place = item
        sums = tf.scan(lambda total, x: tf.tanh(total + x), row)
        kept = tf.TensorArray(tf.float32, size=6, element_shape=[])
        for i in tf.range(place, 3):
            kept = kept.write(2 * i, sums[i + 9])
        return kept.stack() + sums[-1]

    def mapped(rows, places):
        return tf.map_fn(step, (rows, places), fn_output_signature=tf.float32)

    ours = compiled(mapped, input_signature=[tf.TensorSpec([count, 12]), tf.TensorSpec([count], tf.int32)])
    rows, places = normal(0, 50, 12), np.arange(50, dtype=np.int32) % 5
    assert runs_in_lanes(ours, rows, places)
    for used in [50] if count else [1, 7, 50]:
        assert_same(ours(rows[:used], places[:used]), tf.function(mapped)(rows[:used], places[:used]))
    places[[20, 40]] = -3, -4
    with pytest.raises(tf.errors.InvalidArgumentError, match="-6"):
        ours(rows, places)


def test_a_map_inside_a_loop():
    def settle(xs):
        for _ in tf.range(3):
            xs = tf.map_fn(newton, xs) * 3
        return xs

    xs, ours = normal(0, 50), compiled(settle)
    assert runs_in_lanes(ours, xs)
    assert_same(ours(xs), tf.function(settle)(xs))


def test_the_error_is_that_of_the_first_step_that_fails():
    def step(places):
        value = tf.gather(tf.range(9.0), places[0])
        return tf.gather(tf.range(5.0), places[1]) + newton(value)

    ours = compiled(lambda places: tf.map_fn(step, places, fn_output_signature=tf.float32))
    places = np.ones([100, 2], np.int32)
    assert runs_in_lanes(ours, places)
    # Step 42 fails at an earlier op than step 41 does.
    places[41, 1], places[42, 0], places[90, 0] = 77, 88, 99
    with pytest.raises(tf.errors.InvalidArgumentError, match="77"):
        ours(places)
