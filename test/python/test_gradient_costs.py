"""A gradient costs what its loop does, whatever the loop's branches, inner loops and calls."""

import functools

import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal

from tensorspool import _core

WIDTH = 64
LOOPS = []


def loop(fn):
    LOOPS.append(fn)
    return fn


def rows_of(x):
    return tf.TensorArray(tf.float32, size=tf.shape(x)[0]).unstack(x)


@loop
def write_before_break(x):
    states, state = tf.TensorArray(tf.float32, size=0, dynamic_size=True), tf.zeros_like(x[0])
    for i in tf.range(tf.shape(x)[0]):
        if i == tf.shape(x)[0] - 3:
            break
        state = tf.tanh(state + x[i])
        states = states.write(i, state)
    return states.stack()


@loop
def appends_in_nested_branches(x):
    kept = tf.TensorArray(tf.float32, size=0, dynamic_size=True, element_shape=[WIDTH]).write(0, x[0])
    for row in x:
        if row[0] > 0:
            kept = kept.write(kept.size(), row * row)
            if row[1] > 0:
                kept = kept.write(kept.size(), tf.sin(row) * kept.read(kept.size() - 2))
    return kept.stack()


@loop
def read_in_a_case(x):
    rows, total = rows_of(x), tf.zeros_like(x[0])
    for i in tf.range(tf.shape(x)[0]):
        ways = [lambda i=i: rows.read(i) ** 2, lambda: tf.ones(WIDTH), lambda i=i: x[i] * rows.read(i // 2)]
        total = tf.sin(total + tf.switch_case(i % 3, ways))
    return total


@loop
def gathers_and_slices_beside_continue(x):
    state = tf.zeros_like(x[0])
    for i in tf.range(tf.shape(x)[0]):
        if i % 5 == 4:
            continue
        if i % 3 == 0:
            state += tf.gather(x, i) * tf.gather(x, 0)
        elif i % 3 == 1:
            state -= x[i]
        if i % 2 == 0:
            state += tf.reduce_sum(tf.gather(x, [i, i // 2]), 0)
        state = tf.tanh(state * tf.gather(x, i // 2))
    return state


@loop
def gathers_along_other_axes_and_in_batches(x):
    batched = tf.transpose(tf.reshape(x, [-1, 4, WIDTH // 4]), [1, 0, 2])
    columns, state = tf.transpose(x), tf.zeros_like(x[0])
    for i in tf.range(tf.shape(x)[0]):
        if i % 3 != 0:
            state += tf.reshape(tf.gather(batched, i, axis=1), [WIDTH])
        own = tf.gather(batched, tf.stack([i, i // 2, i // 3, i]), batch_dims=1)
        state += tf.reshape(own, [WIDTH]) * tf.reduce_sum(tf.gather(columns, [i, i // 2], axis=-1), 1)
        state = tf.tanh(state)
    return state


@loop
def windows_in_a_branch(x):
    state = tf.zeros_like(x[0])
    for i in tf.range(tf.shape(x)[0] - 2):
        if i % 2 == 0:
            state += tf.reduce_sum(tf.slice(x, [i, 0], [2, WIDTH]) * x[i + 1 : i + 3], 0)
        state = tf.tanh(state + tf.gather_nd(x, [[i]])[0])
    return state


@loop
def array_gathers_and_scatters(x):
    rows, out = rows_of(x), tf.TensorArray(tf.float32, size=tf.shape(x)[0], element_shape=[WIDTH])
    for i in tf.range(tf.shape(x)[0] - 1):
        if i % 2 == 0:
            out = out.scatter([i, i + 1], tf.sin(rows.gather([i + 1, i // 2])))
    return out.stack()


@loop
def inner_loops_that_read_and_write(x):
    states, state = tf.TensorArray(tf.float32, size=2 * tf.shape(x)[0], element_shape=[WIDTH]), x[0]
    rows = rows_of(x)
    for i in tf.range(tf.shape(x)[0]):
        for j in tf.range(i % 3):
            state += states.read(tf.maximum(2 * i - j - 1, 0)) * rows.read(i - j)
        for j in tf.range(2):
            if i % 4 != j:
                state = tf.tanh(0.5 * state + x[i])
                states = states.write(2 * i + j, state)
    return states.stack()


@tf.function
def _step(x, i, state):
    if i % 2 == 0:
        state += tf.gather(x, i)
    return tf.tanh(state + x[i // 2])


@loop
def rows_in_a_call(x):
    state = tf.zeros_like(x[0])
    for i in tf.range(tf.shape(x)[0]):
        state = _step(x, i, state)
    return state


def slope(fn, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(fn(x) ** 2)
    return tf.convert_to_tensor(tape.gradient(loss, x))


def inside(jit, fn):
    return jit(lambda x: slope(fn, x))


def outside(jit, fn):
    function = jit(fn)
    return lambda x: slope(function, x)


def second_order(jit, fn):
    def first(x):
        return slope(fn, x)

    return jit(lambda x: slope(first, x))


def bytes_allocated(function, x):
    function(x)
    _core.take_traffic()
    function(x)
    return _core.take_traffic()[0]


def check_growth(fn, tape, static=False, optimize=False):
    """Generated code may fill a whole array again without allocating. Kernels cannot."""
    signature = None if static else [tf.TensorSpec([None, WIDTH])]
    plain = functools.partial(tf.function, input_signature=signature)
    ours = functools.partial(compiled, input_signature=signature, _compiler={"optimize": optimize})
    function, small, large = tape(ours, fn), normal(0, 100, WIDTH) / 2, normal(0, 1000, WIDTH) / 2
    assert_same(function(small), tape(plain, fn)(small), 1e-3)
    assert bytes_allocated(function, large) < 20 * bytes_allocated(function, small)


@pytest.mark.parametrize("fn", LOOPS)
def test_ten_times_the_steps_cost_ten_times_the_bytes(fn):
    check_growth(fn, inside)


@pytest.mark.parametrize("fn", [write_before_break, gathers_and_slices_beside_continue, rows_in_a_call])
def test_the_same_for_a_tape_outside(fn):
    check_growth(fn, outside, optimize=True)


def test_the_same_for_static_shapes():
    check_growth(rows_in_a_call, inside, static=True)


@pytest.mark.parametrize("fn", [write_before_break, array_gathers_and_scatters])
def test_the_same_for_second_derivatives(fn):
    check_growth(fn, second_order)


def test_the_same_for_gathers_of_16_bit_floats():
    def gathers(x):
        halves, total = tf.cast(x, tf.bfloat16), tf.zeros_like(x[0])
        for i in tf.range(tf.shape(x)[0]):
            if i % 2 == 0:
                total += tf.reduce_sum(tf.cast(tf.gather(halves, [i, i + 1, i]), tf.float32), 0)
        return tf.sqrt(tf.abs(total))

    check_growth(gathers, inside)


def test_a_sum_that_skips_zeros_still_refuses_another_shape():
    @compiled(input_signature=[tf.TensorSpec([None])] * 2)
    def add(total, other):
        for i in tf.range(2):
            total = tf.add_n([total, tf.zeros_like(other) if i == 1 else total])
        return total

    assert_same(add(tf.ones(3), tf.ones(3)), tf.fill([3], 2.0))
    with pytest.raises(tf.errors.InvalidArgumentError, match="same size and shape"):
        add(tf.ones(3), tf.ones(4))
