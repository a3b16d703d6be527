"""`gradient_memory`: the same gradients in less memory, by running steps again."""

import functools
import re
import threading

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, line_of, normal

import tensorspool
from tensorspool import _core

LIMIT = 400_000
limited = functools.partial(compiled, gradient_memory=LIMIT)


@pytest.fixture
def unsplit(monkeypatch):
    """A split loop keeps the tapes of a few rows only, and so is no yardstick for checkpoints."""
    monkeypatch.setenv("TENSORSPOOL_SPLIT_ROWS", "0")


def slope(fn, x, *others):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = fn(x, *others)
        loss = tf.reduce_sum(y**2)
    return y, tape.gradient(loss, x)


def inside(jit, fn):
    return jit(lambda *args: slope(fn, *args))


def outside(jit, fn):
    return functools.partial(slope, jit(fn))


def outside_in_a_graph(jit, fn):
    return tf.function(outside(jit, fn), autograph=False)


def measured(function, *args):
    """The result of a second call, the bytes that it allocates, and the most that it holds at once."""
    function(*args)
    _core.take_traffic()
    return function(*args), *_core.take_traffic()


def chain(x, steps):
    y = x
    for _ in tf.range(steps):
        y += 0.01 * tf.sin(y * x)
    return y


def until_done(x, steps):
    y, time, heard = x, 0.0, tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    while time < tf.cast(steps, tf.float32):
        time += tf.stop_gradient(1 + tf.abs(tf.tanh(y[0])) / 8)
        if tf.sin(time) > 0.9:
            continue
        y = y + 0.01 * tf.sin(y * x) if tf.cos(time) > 0 else y * tf.cos(0.02 * y)
        heard = heard.write(heard.size(), y[1])
    return heard.stack()


def nested(x, steps):
    y, seen = x, tf.TensorArray(tf.float32, size=4, element_shape=[])
    for i in tf.range(4):
        for _ in tf.range(steps * i // 20):
            for _ in tf.range(3):
                y += 0.01 * tf.sin(y * x)
            seen = seen.write(i, tf.reduce_mean(y))
    return seen.stack()


def one_after_another(x, steps):
    return chain(chain(x, steps // 2) / 2, steps // 2)


@pytest.mark.parametrize(
    ("fn", "tape", "width"),
    [
        (chain, inside, 100),
        (chain, outside, 2500),
        (until_done, inside, 2500),
        (until_done, outside, 100),
        (nested, inside, 100),
        (nested, outside, 2500),
        (one_after_another, inside, 500),
    ],
)
def test_the_gradient_is_the_same_and_fits(fn, tape, width, unsplit):
    arguments = normal(0, width), tf.constant(2_000_000 // width)
    expected, _, whole = measured(tape(compiled, fn), *arguments)
    found, _, held = measured(tape(limited, fn), *arguments)
    assert_same(found[0], expected[0], 0)
    assert_same(found[1], expected[1], 1e-4)
    assert whole > 10 * LIMIT
    assert held < 2 * LIMIT


def test_unknown_shapes_and_a_tape_in_an_outer_graph():
    x, signature = normal(0, 300), [tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)]
    function = outside_in_a_graph(functools.partial(limited, input_signature=signature), until_done)
    reference = outside(tf.function, until_done)
    for steps in (1, 2, 30, 700):
        assert_same(function(x, tf.constant(steps)), reference(x, tf.constant(steps)), 1e-3)


def test_steps_run_again_only_if_the_tape_overflows(unsplit):
    """Each step allocates its large values, so the bytes count the steps."""
    x, steps = normal(0, 2500), tf.constant(300)
    _, plain, whole = measured(inside(compiled, chain), x, steps)

    def passes(limit):
        return (
            measured(inside(functools.partial(compiled, gradient_memory=limit), chain), x, steps)[1] / plain
        )

    assert passes(1.1 * whole) < 1.2
    assert 1.5 < passes(whole / 4) < 2.3
    assert 2.3 < passes(whole / 20) < 8


@pytest.mark.parametrize("tape", [inside, outside])
def test_draws_and_variables_are_as_they_were_and_effects_happen_once(tape, capfd):
    """The result is x times the product of all factors, so the gradient tells whether each came back."""
    scale, calls, generator = tf.Variable(1.0), tf.Variable(0), tf.random.Generator.from_seed(1)

    def noisy(x):
        for i in tf.range(60):
            for _ in tf.range(i % 3 * 20):
                x *= tf.random.uniform([500], 0.9, 1.1) * scale
            if i % 2 == 0:
                x *= generator.uniform([], 0.9, 1.1)
                tf.print("step", i)
            calls.assign_add(1)
            scale.assign(1 + 0.01 * tf.sin(tf.cast(calls, tf.float32)))
        return x

    function = tape(limited, noisy)
    results = [function(tf.ones(500)) for _ in range(2)]
    for y, gradient in results:
        assert_same(gradient, 2 * y * y, 1e-4)
    assert not np.allclose(results[0][0], results[1][0])
    assert calls.numpy() == 120
    assert capfd.readouterr().err.count("step") == 60


def test_seeded_draws_are_tensorflows_while_other_threads_draw_too():
    def noisy(x):
        for _ in tf.range(2000):
            x *= tf.random.uniform([100], 0.95, 1.05, seed=3)
        return x

    function, results = inside(limited, noisy), []
    tf.random.set_seed(0)
    assert_same(function(tf.ones(100)), inside(tf.function, noisy)(tf.ones(100)), 1e-4)
    threads = [threading.Thread(target=lambda: results.append(function(tf.ones(100)))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 4
    for y, gradient in results:
        assert_same(gradient, 2 * y * y, 1e-3)


@pytest.mark.parametrize("look_up", [tf.gather, lambda table, i: tf.gather_nd(table, [[i]])[0]])
def test_rows_of_a_variable_are_gathered_again(look_up):
    table = tf.Variable(normal(1, 7, 500))

    def embedded(x):
        for i in tf.range(1000):
            x += 0.01 * tf.sin(x * look_up(table, i % 7))
        return x

    assert_same(inside(limited, embedded)(normal(0, 500)), inside(compiled, embedded)(normal(0, 500)), 1e-4)


def test_a_callback_runs_once_and_its_results_are_kept():
    factors = []

    def next_factor():
        factors.append(np.float32(1 + np.sin(len(factors)) / 10))
        return factors[-1]

    def scaled(x):
        for _ in tf.range(100):
            x = tf.sin(x) * tf.reshape(tf.numpy_function(next_factor, [], tf.float32), [])
        return x

    function, x = (
        inside(functools.partial(tensorspool.function, gradient_memory=LIMIT), scaled),
        normal(0, 2500),
    )
    with pytest.warns(UserWarning, match="PyFunc"):
        found = function(x)
    assert len(factors) == 100
    factors.clear()
    assert_same(found, inside(tf.function, scaled)(x), 1e-4)
    assert re.search(
        r"not repeated, so its results are kept: PyFunc at .*next_factor", str(function.explain(x))
    )


def test_too_small_a_limit_names_the_loop_and_the_least_that_does():
    def under(limit):
        return inside(functools.partial(compiled, gradient_memory=limit), chain)(
            normal(0, 2500), tf.constant(60)
        )

    with pytest.raises(tf.errors.ResourceExhaustedError) as raised:
        under(1000)
    assert line_of(chain, "for _ in") in raised.value.message
    least = int(re.search(r"at least (\d+)", raised.value.message)[1])
    assert_same(under(least), under(None))
    with pytest.raises(tf.errors.ResourceExhaustedError):
        under(least - 1)


def test_errors_in_a_step_keep_their_line_and_free_the_tape():
    def overrun(x):
        for i in tf.range(5000):
            x = tf.sin(x) * x[i // 40]
        return x

    function = inside(limited, overrun)
    for _ in range(2):
        before = _core.counters()
        with pytest.raises(tf.errors.InvalidArgumentError, match=line_of(overrun, "x[i")):
            function(normal(0, 100))
    after = _core.counters()
    assert after["allocations"] - before["allocations"] == after["deallocations"] - before["deallocations"]


def test_a_tape_inside_serves_twice_and_for_a_second_derivative():
    def derivatives(x):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            y, first = slope(chain, x, tf.shape(x)[0] * 10)
        return outer.gradient(y, x), outer.gradient(first, x)

    x = normal(0, 100) / 4
    assert_same(limited(derivatives)(x), compiled(derivatives)(x), 1e-4)


def test_a_persistent_tape_outside_keeps_everything_and_says_so():
    x, steps = tf.Variable(normal(0, 100)), tf.constant(1000)
    with (
        pytest.warns(UserWarning, match="in spite of gradient_memory"),
        tf.GradientTape(persistent=True) as tape,
    ):
        y = limited(chain)(x.value(), steps)
        loss = tf.reduce_sum(y**2)
    assert_same(tape.gradient(loss, x), inside(compiled, chain)(x.value(), steps)[1], 1e-4)


def test_a_compiled_caller_takes_over_the_limit():
    _, _, held = measured(inside(compiled, limited(chain)), normal(0, 2500), tf.constant(1000))
    assert held < 2 * LIMIT


@pytest.mark.parametrize("limit", [0, -1, "64M", True, float("nan"), float("inf")])
def test_a_limit_is_a_positive_number(limit):
    with pytest.raises(ValueError, match="gradient_memory must be"):
        tensorspool.function(chain, gradient_memory=limit)


def test_the_xla_back_end_refuses_a_limit():
    with pytest.raises(ValueError, match="gradient_memory is not supported"):
        tensorspool.function(chain, backend="xla", gradient_memory=LIMIT)


def test_explain_gives_a_steps_bytes_by_line():
    def cell(x):
        for _ in tf.range(1000):
            wide = tf.tanh(tf.concat([x, x], 0))
            x = tf.exp(wide[:100] - wide[100:])
        return x

    report = str(inside(compiled, cell).explain(tf.ones(100)))
    assert re.search(
        r"for _ in tf.range\(1000\):\n +each iteration keeps 1,200 bytes\n"
        r" +800 bytes from .*wide = .*\n +400 bytes from .*x = tf.exp",
        report,
    )


@pytest.mark.parametrize("width", [[1024], [None]], ids=str)
def test_inner_tapes_that_the_gradient_ignores_are_not_made_again(width):
    stiffness = tf.Variable(normal(1, 1024))

    def nested(x):
        y = speed = x
        for _ in tf.range(20):
            for _ in tf.range(40):
                speed += 0.01 * (stiffness * tf.tanh(tf.roll(y, 1, 0) - y) - y)
                y += 0.01 * speed
        return y

    x, jit = normal(0, 1024), functools.partial(limited, input_signature=[tf.TensorSpec(width)])
    found, _, held = measured(outside(jit, nested), x)
    assert_same(found, outside(compiled, nested)(x))
    assert held < 1.5 * LIMIT


@pytest.mark.parametrize("tape", [inside, outside])
def test_without_a_limit_only_a_very_long_loop_runs_its_steps_again(tape, unsplit):
    x, function = normal(0, 25_000), tape(compiled, chain)
    found, _, held = measured(function, x, tf.constant(300))
    assert_same(found, tape(tf.function, chain)(x, tf.constant(300)), 1e-3)
    assert held > 300 * 100_000
    found, _, held = measured(function, x, tf.constant(3000))
    assert_same(found, tape(functools.partial(compiled, gradient_memory=2**27), chain)(x, tf.constant(3000)))
    assert held < 3000 * 100_000 / 3
