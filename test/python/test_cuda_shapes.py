"""Where unknown sizes keep a loop from its best kernel, a call compiles again for its own."""

import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal
from on_gpu import activity, needs_gpu

import tensorspool

pytestmark = needs_gpu

ANY_ROWS = [tf.TensorSpec([None], name="x")]


def centred(x):
    """Its rows meet, and a kernel for that must know the size of the array's elements."""
    path = tf.TensorArray(tf.float32, 3)
    for step in tf.range(3):
        x = tf.tanh(x - tf.reduce_mean(x))
        path = path.write(step, x)
    return path.stack()


def launches_for(call, sizes):
    launches = []
    for size in sizes:
        with activity() as counts:
            assert_same(call(normal(size, size)), centred(normal(size, size)))
        launches.append(counts["launches"])
    return launches


def as_function(folder):
    return compiled(centred, device="cuda", input_signature=ANY_ROWS)


def as_model(folder):
    tf.saved_model.save(tf.Module(), str(folder), tf.function(centred, input_signature=ANY_ROWS))
    model = tensorspool.load(folder, device="cuda")
    return lambda x: model(x=x.numpy())["output_0"]


@pytest.mark.parametrize("make", [as_function, as_model])
def test_the_first_eight_shapes_get_kernels_of_their_own(make, tmp_path):
    call = make(tmp_path)
    assert launches_for(call, range(300, 310)) == [1] * 8 + [0] * 2
    assert launches_for(call, [307, 300, 309]) == [1, 1, 0]


def test_explain_is_of_the_code_that_the_arguments_would_run():
    function = as_function(None)
    assert "stays on the CPU" in str(function.explain(*ANY_ROWS))
    assert "stays on the CPU" not in str(function.explain(normal(0, 400)))


def test_a_kernel_that_gives_up_on_unequal_sizes_does_so_once():
    def both(x, y):
        for _ in tf.range(3):
            x, y = tf.sin(x), tf.cos(y)
        return x, y

    function = compiled(both, device="cuda", input_signature=[tf.TensorSpec([None])] * 2)
    x, y = normal(0, 60), normal(1, 5)
    with activity() as counts:
        for _ in range(3):
            assert_same(function(x, y), both(x, y))
    assert (counts["launches"], counts["given_up"]) == (3, 1)


def test_an_error_is_no_reason_to_compile_again():
    def look_up(x, places):
        for _ in tf.range(3):
            x = tf.sin(x) + tf.gather([1.0, 2.0], places)
        return x

    signature = [tf.TensorSpec([None]), tf.TensorSpec([None], tf.int32)]
    function, x = compiled(look_up, device="cuda", input_signature=signature), normal(0, 50)
    with pytest.raises(tf.errors.InvalidArgumentError):
        function(x, tf.fill([50], 2))
    assert "as many bytes as the run finds" in str(function.explain(x, tf.fill([50], 1)))


def test_seeded_draws_go_on_from_shape_to_shape():
    def noisy(x):
        return centred(x) + tf.random.normal(tf.shape(x), seed=3)

    tf.random.set_seed(1)
    ours, theirs = (jit(noisy, input_signature=ANY_ROWS) for jit in (compiled(device="cuda"), tf.function))
    try:
        for size in (300, 301, 300):
            assert_same(ours(normal(0, size)), theirs(normal(0, size)))
    finally:
        tf.random.set_seed(None)


def test_so_do_those_of_a_loop_whose_steps_are_repeated():
    def gradient(x):
        def step(t, y):
            return t + 1, tf.sin(y * tf.random.uniform([], 0.9, 1.1, seed=3)) + tf.reduce_mean(y) / 9

        with tf.GradientTape() as tape:
            tape.watch(x)
            _, end = tf.while_loop(lambda t, _: t < 300, step, (0, x), parallel_iterations=1)
        return end, tape.gradient(end, x)

    tf.random.set_seed(1)
    limited = compiled(device="cuda", gradient_memory=100_000)
    ours, theirs = (jit(gradient, input_signature=ANY_ROWS) for jit in (limited, tf.function))
    try:
        for size in (300, 301, 300):
            assert_same(ours(normal(0, size)), theirs(normal(0, size)), 1e-3)
    finally:
        tf.random.set_seed(None)
