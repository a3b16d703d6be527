"""Gradients taken from outside a compiled function."""

import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, normal
from tensorflow.python.eager import context

import tensorspool

WEIGHTS = 0.5 * normal(0, 3, 3)


def recurrence(weights):
    def states(inputs):
        out = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        state = tf.zeros([1, 3])
        for row in inputs:
            state = tf.tanh(state @ weights + row)
            if state[0, 0] > 0:
                state = tf.sin(state)
            out = out.write(out.size(), state)
        return out.stack()

    return states


@pytest.fixture(params=["eager", "graph"])
def outside(request):
    """Where the tape lives."""
    return tf.function(autograph=False) if request.param == "graph" else lambda fn: fn


def test_first_derivative(outside):
    def program(jit):
        weights = tf.Variable(WEIGHTS)
        states = jit(recurrence(weights))

        @outside
        def slopes(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.reduce_sum(states(x) ** 2) * tf.reduce_sum(states(x[::-1]))
            return loss, tape.gradient(loss, [x, weights])

        return slopes(normal(1, 4, 3)), slopes(normal(2, 4, 3))

    check_program(program, 1e-4)


def test_second_derivative(outside):
    def program(jit):
        states = jit(recurrence(WEIGHTS))

        @outside
        def curvature(x):
            with tf.GradientTape() as outer:
                outer.watch(x)
                with tf.GradientTape() as inner:
                    inner.watch(x)
                    loss = tf.reduce_sum(states(x) ** 2)
                slope = inner.gradient(loss, x)
            return slope, outer.gradient(slope, x)

        return curvature(normal(1, 3, 3))

    check_program(program, 1e-4)


def powers(x):
    y = x
    for _ in tf.range(3):
        y = tf.sin(y) * x
    return y


def test_third_derivative():
    def program(jit):
        function, x = jit(powers), tf.Variable(0.7)
        with tf.GradientTape() as third:
            with tf.GradientTape() as second:
                with tf.GradientTape() as first:
                    y = function(x)
                slope = first.gradient(y, x)
            curvature = second.gradient(slope, x)
        return slope, curvature, third.gradient(curvature, x)

    check_program(program, 1e-4, reference=lambda fn: fn)


@pytest.mark.parametrize("vectorize", [True, False])
def test_jacobian(outside, vectorize):
    def program(jit):
        function = jit(powers)

        @outside
        def jacobian(x):
            with tf.GradientTape(persistent=not vectorize) as tape:
                tape.watch(x)
                y = function(x) * x[::-1]
            return tape.jacobian(y, x, experimental_use_pfor=vectorize)

        return jacobian(normal(0, 3))

    check_program(program, 1e-4)


def test_forward_accumulator():
    def program(jit):
        x = normal(0, 3)
        with tf.autodiff.ForwardAccumulator(x, normal(1, 3)) as accumulator:
            y = jit(powers)(x)
        return y, accumulator.jvp(y)

    check_program(program, 1e-4, reference=lambda fn: fn)


def test_custom_gradient_and_sparse_gradient(outside):
    @tf.custom_gradient
    def rounded(x):
        return tf.round(x), lambda upstream: 3 * upstream

    def program(jit):
        table = tf.Variable(normal(0, 5, 2))
        look_up = jit(lambda rows: (rounded(4 * tf.gather(table, rows)), rows + 1))

        @outside
        def slope(rows):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(look_up(rows)[0] ** 2)
            return tf.convert_to_tensor(tape.gradient(loss, table))

        return slope(tf.constant([3, 0, 3]))

    check_program(program)


def test_effects_and_draws_happen_once(outside):
    calls = tf.Variable(0)

    @compiled
    def noisy(x):
        for _ in tf.range(2):
            calls.assign_add(1)
            x *= tf.random.uniform([3], 1, 2)
        return x

    @outside
    def both(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = noisy(x)
        return y, tape.gradient(y, x)

    assert_same(*both(tf.ones(3)))
    assert calls.numpy() == 2


def test_tensorflow_runs_no_function_in_either_direction(monkeypatch):
    function, x = compiled(powers), tf.Variable(normal(0, 3))
    monkeypatch.setattr(
        context.Context, "call_function", lambda *args: pytest.fail("TensorFlow ran a function")
    )
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = function(x)
        slope = inner.gradient(y, x)
    assert outer.gradient(slope, x) is not None


def test_what_a_loop_keeps_for_its_gradient_is_not_converted_and_is_freed():
    @compiled
    def repeat(x, steps):
        for _ in tf.range(steps):
            x = tf.sin(x)
        return x

    x = tf.Variable(normal(0, 3))

    def counts(steps):
        before = tensorspool._core.counters()
        with tf.GradientTape() as tape:
            y = repeat(x, tf.constant(steps))
        tape.gradient(y, x)
        del tape, y
        after = tensorspool._core.counters()
        return [after[name] - before[name] for name in ("allocations", "deallocations")]

    counts(1)
    allocations, deallocations = counts(10_000)
    assert allocations == deallocations
    assert allocations < 500
