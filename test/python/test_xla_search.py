"""How often the XLA back end compiles."""

import functools

import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal

import tensorspool

xla = functools.partial(compiled, backend="xla")


@pytest.fixture(autouse=True)
def no_remembered_capacities(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORSPOOL_CACHE_DIR", str(tmp_path))


def compilations(fn, calls, **options):
    ours, plain = xla(fn, **options), tf.function(fn, **options)
    for arguments in calls:
        assert_same(ours(*arguments), plain(*arguments), 1e-4)
    return ours.get_concrete_function(*calls[0])._inference_function.executable().function.compilations


def halves(x):
    out = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    while x > 1.0:
        out = out.write(out.size(), x)
        x *= 0.99
    return out.stack()


def test_one_run_learns_every_guess():
    def several(x, n):
        return halves(x), tf.roll(halves(2 * x), 1, 0), tf.tile(tf.range(n), [2]), tf.eye(n, n + 1)

    assert compilations(several, [(tf.constant(9.0), tf.constant(40))]) == 2


def test_a_very_long_array():
    def count(limit):
        out, i = tf.TensorArray(tf.int32, size=0, dynamic_size=True), 0
        while i != limit:
            out, i = out.write(i, i), i + 1
        return out.stack()

    assert compilations(count, [(tf.constant(50_000),)]) == 3


def test_a_limit_on_compilations_makes_a_call_fail(monkeypatch):
    monkeypatch.setenv("TENSORSPOOL_MOST_COMPILATIONS", "1")
    with pytest.raises(tf.errors.InternalError, match="was compiled 2 times"):
        xla(halves)(tf.constant(9.0))


def test_a_loop_that_would_never_end_on_lost_elements():
    def seek(n):
        out = tf.TensorArray(tf.int32, size=0, dynamic_size=True, clear_after_read=False)
        for i in tf.range(n):
            out = out.write(i, i)
        steps = 0
        while out.read(steps % n) != n // 2:
            steps += 1
        return steps

    assert compilations(seek, [(tf.constant(100),)]) == 2


def test_a_size_that_comes_from_a_lost_element_is_not_believed():
    def sized(n):
        out = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        for i in tf.range(n):
            out = out.write(i, tf.where(i == 20, 3, 2**30))
        return tf.fill([out.read(20)], tf.cast(n, tf.float32))

    assert compilations(sized, [(tf.constant(40),)]) == 2


def test_the_search_ends_at_the_first_op_that_xla_lacks():
    def spread(links, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in tf.range(6):
                y = tf.ensure_shape(tf.sparse.sparse_dense_matmul(links, y), [7, 2])
        return tape.gradient(y, x)

    function, arguments = xla(spread), (tf.sparse.eye(7), normal(0, 7, 2))
    with pytest.raises(tensorspool.UnsupportedError, match="SparseTensorDenseMatMul"):
        function(*arguments)
    assert function.get_concrete_function(*arguments)._inference_function.executable().function.runs <= 3


def test_many_lengths_share_a_few_programs():
    mix = 0.3 * normal(0, 3, 6)

    def slope(xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            states, h = tf.TensorArray(tf.float32, tf.shape(xs)[0]), tf.zeros([2, 3])
            for t in tf.range(tf.shape(xs)[0]):
                gate, value = tf.split(h @ mix, 2, 1)
                h = tf.sigmoid(gate) * tf.tanh(value + xs[t])
                states = states.write(t, h)
            loss = tf.reduce_mean(tf.reduce_sum((states.stack() - xs[::-1]) ** 2, 2))
        return loss, tape.gradient(loss, xs)

    calls = [(normal(n, n, 2, 3),) for n in range(2, 65, 3)]
    assert compilations(slope, calls, input_signature=[tf.TensorSpec([None, 2, 3])]) == 5


def test_an_op_that_needs_exact_sizes_gets_them_without_a_wasted_compilation():
    calls = [(normal(n, n),) for n in range(2, 7)]
    assert compilations(lambda x: tf.roll(x, 1, 0), calls, input_signature=[tf.TensorSpec([None])]) == 5


def test_an_index_into_the_padding_is_an_error():
    read = xla(lambda x, i: x[i], input_signature=[tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)])
    for n in range(2, 6):
        assert read(tf.range(float(n)), -1) == n - 1
        with pytest.raises(tf.errors.InvalidArgumentError):
            read(tf.range(float(n)), n)
