"""Random numbers in a GPU's kernel, and where they leave their generators."""

import functools
import threading

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal
from on_gpu import activity, check, needs_gpu

import tensorspool

pytestmark = needs_gpu
on_gpu = functools.partial(compiled, device="cuda")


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


def waiting_times(uniform, t, end):
    """Each row adds up waiting times until it has passed the end."""

    def step(t, events):
        waits = t < end
        return tf.where(waits, t + uniform(t.shape), t), events + tf.cast(waits, tf.int32)

    first = t, tf.zeros_like(t, tf.int32)
    return tf.while_loop(lambda t, _: tf.reduce_any(t < end), step, first, parallel_iterations=1)


def until_mean(uniform, x, end):
    for _ in tf.range(100):
        tf.autograph.experimental.set_loop_options(parallel_iterations=1)
        x += uniform(x.shape)
        if tf.reduce_mean(x) > end:
            break
    return x


def sweeps(uniform, x, end):
    """Draws of several sizes, some in an inner loop, in a loop that a number ends."""
    time = 0.0
    while time < end:
        tf.autograph.experimental.set_loop_options(parallel_iterations=1)
        time += 0.5 + uniform([])
        for _ in tf.range(7, 2, -2):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            x = x / 2 + uniform(x.shape) - uniform([1])
        x *= uniform(x.shape)
    return x


def path_gradient(uniform, x, end):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y, time = x, 0.0
        while time < end:
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            y, time = tf.sin(y + uniform(x.shape)), time + 0.75
    return y, tape.gradient(y, x)


def counted(uniform, x, end):
    for _ in tf.range(tf.cast(end, tf.int32)):
        tf.autograph.experimental.set_loop_options(parallel_iterations=1)
        x = x * uniform(x.shape) + uniform([])
    return x


@pytest.mark.parametrize("loop", [waiting_times, until_mean, sweeps, path_gradient, counted])
@pytest.mark.parametrize("source", ["op", "generator"])
def test_a_loop_leaves_its_generators_where_tensorflow_does(loop, source):
    def calls(jit):
        # The low word of the counter is about to overflow.
        generator = tf.random.Generator.from_state([-100_000, 5, 7], "philox")
        uniform = generator.uniform if source == "generator" else functools.partial(tf.random.uniform, seed=2)
        function = jit(lambda x, end: loop(uniform, x, end))
        x = tf.abs(normal(0, 300))
        results = [function(x, tf.constant(3.0))]  # It may launch again, to find room for a tape.
        with activity() as counts:
            results += [function(x, tf.constant(end)) for end in (3.0, -1.0, 2.0)]
        return (results, generator.state.numpy()), counts

    got, counts = calls(on_gpu)
    assert_same(got, calls(tf.function)[0])
    assert (counts["launches"], counts["given_up"]) == (3, 0)


def test_rows_that_draw_end_by_themselves():
    function = on_gpu(lambda t: waiting_times(tf.random.uniform, t, 3.0))
    assert "a thread for each" in str(function.explain(tf.zeros(300)))


@pytest.mark.parametrize("has_break", [False, True])
def test_an_error_leaves_a_generator_after_the_draws_that_were_made(has_break):
    def calls(jit):
        generator = tf.random.Generator.from_seed(1)

        @jit
        def walk(x, fails_at):
            for step in tf.range(9):
                x = x / 2 + generator.normal(x.shape)
                x += tf.gather([1.0], tf.cast(step == fails_at, tf.int32))
                if has_break and step == 5:
                    break
            return x

        with pytest.raises(tf.errors.InvalidArgumentError):
            walk(normal(0, 300), tf.constant(2))
        return generator.state.numpy(), walk(normal(0, 300), tf.constant(99)), generator.state.numpy()

    with activity() as counts:
        assert_same(calls(on_gpu), calls(compiled))
    assert (counts["launches"], counts["given_up"]) == (2, 1)


def test_a_loop_with_a_generator_may_read_weights():
    def calls(jit):
        generator, rate = tf.random.Generator.from_seed(1), tf.Variable([0.5, 0.25])

        @jit
        def walk(x):
            for _ in tf.range(5):
                x = rate * x + generator.normal(x.shape)
            return x

        first = walk(normal(0, 70, 2))
        rate.assign([2.0, 3.0])
        return first, walk(first), generator.normal([2])

    with activity() as counts:
        assert_same(calls(on_gpu), calls(tf.function))
    assert counts["launches"] == 2


def test_two_handles_may_name_one_generator():
    def walk(x, one, other):
        for _ in tf.range(3):
            for handle in one, other:
                state = tf.raw_ops.RngReadAndSkip(resource=handle, alg=1, delta=np.uint64(4))
                x = x / 2 + tf.cast(state[0], tf.float32)
        return x

    def calls(jit):
        state = tf.Variable([0, 0, 0], dtype=tf.int64)
        twin = type(state)(shape=[3], dtype=tf.int64, handle=tf.identity(state.handle))
        return jit(lambda x: walk(x, state.handle, twin.handle))(tf.zeros(300)), state.numpy()

    assert_same(calls(on_gpu), calls(compiled))


def test_threads_that_share_a_generator_never_get_the_same_numbers():
    generator, drawn = tf.random.Generator.from_seed(1), []

    @on_gpu
    def last_draw(x):
        time = tf.constant(0.0)
        while time < 1:
            x, time = generator.uniform([40], dtype=tf.float64), time + tf.cast(x[0] < 2, tf.float32)
        return x

    def draw(how):
        drawn.extend([how() for _ in range(30)])

    ways = [lambda: last_draw(tf.zeros(40, tf.float64)), lambda: generator.uniform([40], dtype=tf.float64)]
    threads = [threading.Thread(target=draw, args=[how]) for how in 2 * ways]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(np.unique(drawn)) == 4 * 30 * 40


def test_threads_do_not_push_an_op_into_the_numbers_of_the_next_seed():
    def draw(seed):
        return tf.random.uniform([40], dtype=tf.float64, seed=seed)

    @on_gpu
    def both(x, end):
        _, x = tf.while_loop(lambda time, _: time < end, lambda time, x: (time + 1, draw(1)), (0.0, x))
        return x, draw(2)

    def call():
        drawn.extend([both(tf.zeros(40, tf.float64), tf.constant(1.0)) for _ in range(500)])

    drawn, threads = [], [threading.Thread(target=call) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(np.unique(drawn)) == 4 * 500 * 2 * 40


def test_long_skips_carry_into_the_high_word():
    def calls(jit):
        generator = tf.random.Generator.from_seed(1)

        @jit
        def walk(x):
            for _ in tf.range(5):
                x = x / 2 + tf.cast(generator.skip(2**54)[1], tf.float32) + generator.uniform(x.shape)
            return x

        return walk(normal(0, 70)), generator.state.numpy()

    assert_same(calls(on_gpu), calls(tf.function))


@pytest.mark.parametrize("reads_state", [False, True])
def test_the_gradient_of_a_weight_in_a_loop_that_draws(reads_state):
    def calls(jit):
        generator, scale = tf.random.Generator.from_seed(1), tf.Variable(0.5)

        @jit
        def fit(x, end):
            with tf.GradientTape() as tape:
                time = 0.0
                while time < end:
                    x, time = tf.sin(x) + scale * generator.uniform(x.shape), time + 0.75
                state = tf.identity(generator.state) if reads_state else 0
            return tape.gradient(x, scale), state

        return fit(normal(0, 350), tf.constant(3.0))

    with activity() as counts:
        assert_same(calls(on_gpu), calls(tf.function))
    assert reads_state or counts["launches"] > 0


def test_a_loaded_model_keeps_its_generator(tmp_path):
    module = tf.Module()
    module.generator = tf.random.Generator.from_seed(3)
    module.run = tf.function(
        lambda t: waiting_times(module.generator.uniform, t, 3.0)[0], [tf.TensorSpec([300])]
    )
    tf.saved_model.save(module, tmp_path, module.run)
    model, t = tensorspool.load(tmp_path, device="cuda"), np.zeros(300, np.float32)
    with activity() as counts:
        for _ in range(2):
            assert_same(model(t=t)["output_0"], module.run(t).numpy())
    assert (counts["launches"], counts["given_up"]) == (2, 0)
