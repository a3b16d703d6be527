"""`tensorspool.function` takes what `tf.function` takes, and traces when it does."""

import collections
import gc
import warnings
import weakref

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, check_program, compiled, normal, run_python

import tensorspool

Body = collections.namedtuple("Body", "position speed")


def running_sum(values):
    sums = tf.TensorArray(values.dtype, size=0, dynamic_size=True)
    total = tf.zeros_like(values[0])
    for value in values:
        total += value
        sums = sums.write(sums.size(), total)
    return sums.stack()


def thrice(call):
    """The first call traces, the second learns the short path, and the third takes it."""
    return [call() for _ in range(3)]


def test_loop_over_growing_array():
    check(running_sum, normal(0, 5, 2))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", "bfloat16", "float64", "complex64", "string"]
)
def test_every_kind_of_dtype_crosses(dtype):
    values = tf.constant(["", "a" * 100, "\0b"]) if dtype == "string" else tf.cast([0, 1, 5], dtype)
    check(lambda x: (x, x[1:], x[:0], tf.concat([x, x[1:]], 0)), values)


@pytest.mark.filterwarnings("ignore:.* has been traced")
def test_arguments_of_every_form():
    def program(jit):
        @jit
        def step(body, forces, wind=None, /, *more, scale=tf.constant(2.0), mode="add", **named):  # noqa: B008
            push = forces["b"] - forces["a"] * body.speed + (0.0 if wind is None else wind)
            extra = sum(more) - sum(value * len(name) for name, value in named.items())
            moved = body.position + push if mode == "add" else body.position - push
            return {"body": Body(moved * scale, push), "extra": [extra, None]}

        a, b, c = (normal(seed, 2) for seed in range(3))
        calls = [
            lambda: step(Body(a, b), {"a": 0.5, "b": c}),
            lambda: step(Body(b, a), {"b": c, "a": 0.25}),
            lambda: step(Body(a, a), {"b": a, "a": 0.25}),
            lambda: step(Body(a, b), {"a": c, "b": b}, a, b, c, mode="subtract"),
            lambda: step(Body(a, b), collections.OrderedDict(b=a, a=c), four=c, zz=a, scale=b),
            lambda: step(Body(a, b), collections.OrderedDict(b=a, a=c), zz=c, four=a, scale=b),
            lambda: step(Body(a.numpy(), b), {"a": np.float32(3), "b": c.numpy()[::-1]}),
        ]
        return [thrice(call) for call in calls], step.experimental_get_tracing_count()

    check_program(program)


@pytest.mark.filterwarnings("ignore:.* has been traced")
def test_python_values_that_are_nearly_equal_have_their_own_traces():
    def program(jit):
        describe = jit(lambda x: tf.constant(repr(x)))
        return [thrice(lambda x=x: describe(x)) for x in (2, 2.5, "2", b"2", None, (2,), [2], 2**70)]

    check_program(program)


def test_objects_are_told_apart_by_identity():
    class Scale:
        def __init__(self, factor):
            self.factor = factor

    apply = compiled(lambda scale, x: scale.factor * x)
    for factor in range(1, 4):  # A new object may well have the address of the last.
        scale = Scale(factor)
        assert [int(y) for y in thrice(lambda scale=scale: apply(scale, tf.constant(2)))] == [2 * factor] * 3
        del scale


def test_a_call_that_omits_defaults_takes_the_short_path():
    one = tf.constant(1.0)
    affine = compiled(
        lambda x, shift=one, /, scale=2, *, then=tf.abs, axes=(0, None): then(x * scale + shift)
    )
    assert [float(affine(x)) for x in (one, one, tf.constant(5.0))] == [3, 3, 11]
    assert all(affine._function_cache.shortcuts.values())


def test_defaults_that_change_are_seen():
    def program(jit):
        level, gains, offsets = tf.Variable(1.0), {"x": 1.0}, np.ones([], np.float32)
        functions = [
            jit(lambda x, shift=level: 10 * x + shift),
            jit(lambda x, read=level: 10 * x + read, input_signature=[tf.TensorSpec([])] * 2),
            jit(lambda x, by=gains: by["x"] * x),
            jit(lambda x, more=offsets: x + more),
        ]
        before = [thrice(lambda f=f: f(level)) + thrice(lambda f=f: f(tf.ones([]))) for f in functions]
        level.assign(7.0)
        gains["x"], offsets[()] = 3.0, 4.0
        return before, [(f(tf.Variable(5.0)), f(tf.ones([]))) for f in functions]

    check_program(program)


def test_what_a_signature_converts_is_converted_at_each_call():
    class Gauge:
        reading = 1.0

        def __tf_tensor__(self, dtype=None, name=None):
            return tf.constant([self.reading, 0.0])

    scale = compiled(lambda x, pair: x * pair, input_signature=[tf.TensorSpec([]), tf.TensorSpec([2])])
    gauge = Gauge()
    for reading in 1.0, 2.0, 3.0, 4.0:
        gauge.reading, x = reading, tf.constant(reading)
        assert scale(x, [x, 1.0]).numpy().tolist() == [reading**2, reading]
        assert scale(x, gauge).numpy().tolist() == [reading**2, 0]


def test_ragged_and_sparse_tensors():
    def program(jit):
        double = jit(lambda r, s: (r.with_flat_values(2 * r.flat_values), s.with_values(-s.values)))
        sparse = tf.sparse.from_dense([[0.0, 1.0], [2.0, 0.0]])
        rows = [tf.ragged.constant(values) for values in ([[1.0], [], [2.0, 3.0]], [[], [4.0, 5.0], [6.0]])]
        return [thrice(lambda r=r: double(r, sparse)) for r in rows]

    check_program(program)


def test_signature_with_unknown_dimensions_traces_once():
    sums = compiled(running_sum, input_signature=[tf.TensorSpec([None, 2])])
    for values in normal(0, 3, 2), normal(1, 7, 2), normal(2, 1, 2), [[1, 2], [3, 4]], np.ones((4, 2)):
        for got in thrice(lambda values=values: sums(values)):
            assert_same(got, tf.cumsum(tf.cast(values, tf.float32)))
    assert sums.experimental_get_tracing_count() == 1
    assert any(sums._function_cache.shortcuts.values())
    for wrong in normal(0, 3, 3), normal(0, 2), tf.ones([3, 2], tf.int32):
        with pytest.raises(TypeError):
            sums(wrong)


def test_reduce_retracing():
    def program(jit):
        sums = jit(running_sum, reduce_retracing=True)
        results = [thrice(lambda n=n: sums(normal(n, n))) for n in (2, 3, 4, 5)]
        return results, sums.experimental_get_tracing_count()

    check_program(program)


def test_a_later_and_more_specific_trace_wins():
    def program(jit):
        length = jit(lambda x: x.shape[0] or -1)
        length.get_concrete_function(tf.TensorSpec([None]))
        before = thrice(lambda: length(tf.ones(3)))
        return before, length.get_concrete_function(tf.TensorSpec([3]))(tf.ones(3)), length(tf.ones(3))

    check_program(program)


def test_concrete_function_runs_compiled_code():
    concrete = compiled(running_sum).get_concrete_function(tf.TensorSpec([None]))
    before = tensorspool._core.counters()["allocations"]
    assert_same(concrete(values=tf.ones(3)), tf.constant([1.0, 2.0, 3.0]))
    assert tensorspool._core.counters()["allocations"] > before


def test_methods_have_a_trace_for_each_instance():
    def program(jit):
        class Counter(tf.Module):
            total = None

            @jit
            def add(self, amount):
                if self.total is None:
                    self.total = tf.Variable(10 * amount)
                return self.total.assign_add(amount)

        one, other = Counter(), Counter()
        return thrice(lambda: (one.add(tf.constant(1)), other.add(tf.constant(2))))

    check_program(program)


def test_methods_keep_the_options():
    class Shout:
        @compiled
        def __call__(self, text):
            return tf.io.encode_base64(text)

    shout = Shout()
    with pytest.raises(tensorspool.UnsupportedError):
        shout(tf.constant("a"))


def test_variables_may_be_created_on_the_first_call_only():
    with pytest.raises(ValueError, match="singleton tf.Variables"):
        compiled(lambda: tf.Variable(1.0) + 1)()
    made = []
    late = compiled(lambda create: made.append(tf.Variable(1.0)) if create else None)
    late(False)
    with pytest.raises(ValueError, match="non-first call"):
        late(True)


def test_a_function_traced_inside_another_is_part_of_it():
    inner = compiled(running_sum)
    outer = compiled(lambda x: inner(inner(x)))
    assert_same(outer(tf.ones(3)), tf.constant([1.0, 3.0, 6.0]))
    assert inner.get_concrete_function(tf.ones(3))._inference_function._executable is None


def test_arguments_are_not_modified_and_results_do_not_change():
    @compiled
    def overwrite(rows, value):
        return tf.TensorArray(tf.float32, size=3).unstack(rows).write(1, value).stack(), rows

    array = np.ones((3, 16), np.float32)
    rows = tf.constant(array)
    results = [overwrite(each, tf.fill([16], float(n))) for n, each in enumerate([rows] * 3 + [array] * 3)]
    array += 1
    assert np.all(rows == 1)
    for n, (changed, same) in enumerate(results):
        assert np.all(same == 1)
        assert changed.numpy()[:, 0].tolist() == [1, n, 1]


def test_tensors_cross_without_a_copy():
    same = compiled(lambda x: tf.reshape(x, [-1]))
    x = tf.ones([64, 64])
    assert np.shares_memory(np.asarray(same(x)), np.asarray(x))


def test_a_function_is_freed_with_its_code():
    function = compiled(running_sum)
    thrice(lambda function=function: function(tf.ones(3)))
    executable = weakref.ref(function.get_concrete_function(tf.ones(3))._inference_function.executable())
    del function
    gc.collect()
    assert executable() is None


@pytest.mark.parametrize("in_graph", [False, True])
def test_setting_the_seed_starts_random_ops_again(in_graph):
    def program(jit):
        inner = jit(lambda: tf.random.uniform([2], seed=5))
        draw = tf.function(lambda: inner()) if in_graph else inner
        draws = []
        for _ in range(2):
            tf.random.set_seed(3)
            draws += thrice(draw)
        return draws

    check_program(program)


def test_run_functions_eagerly():
    is_eager = compiled(lambda: tf.executing_eagerly())
    assert not any(thrice(is_eager))
    tf.config.run_functions_eagerly(True)
    try:
        assert is_eager() is True
    finally:
        tf.config.run_functions_eagerly(False)


def test_disable_gives_plain_tf_function(monkeypatch):
    monkeypatch.setenv("TENSORSPOOL_DISABLE", "1")
    assert type(tensorspool.function(backend="xla", autograph=False)(running_sum)) is type(tf.function(abs))


def test_jit_compile_does_not_bring_the_limits_of_xla():
    assert_same(compiled(running_sum, jit_compile=True)(tf.ones(3)), tf.constant([1.0, 2.0, 3.0]))


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match='"native" or "xla"'):
        tensorspool.function(backend="gpu")
    with pytest.raises(TypeError, match="input_signatur"):
        tensorspool.function(running_sum, input_signatur=[])


def test_repeated_compilation_warns_once_and_names_the_argument():
    shift = compiled(lambda values, offset: values + offset)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for offset in range(7):
            shift(tf.ones(2), offset)
    (message,) = [str(warning.message) for warning in caught if "compiled" in str(warning.message)]
    assert "`offset`" in message
    assert "`values`" not in message


@pytest.mark.parametrize("first", ["tensorspool._core", "tensorflow"])
def test_either_import_order_beside_xla(first):
    script = """
        import importlib, sys
        importlib.import_module(sys.argv[1])
        import tensorspool
        assert ("tensorflow" in sys.modules) == (sys.argv[1] == "tensorflow")
        import tensorflow as tf
        tf.config.threading.set_intra_op_parallelism_threads(3)
        for jit in tensorspool.function, tf.function(jit_compile=True), tensorspool.function:
            assert jit(lambda x: x * x + 1)(tf.constant(3.0)) == 10
        assert tensorspool._core.thread_count() == 3
    """
    run_python(script, first)


@pytest.mark.parametrize("rank", [6, 12, 32])
def test_high_ranks(rank):
    def turn(state, gates):
        states = tf.TensorArray(tf.float32, size=0, dynamic_size=True, infer_shape=False).write(0, gates[0])
        state = tf.reshape(state, [2] * 6 + [1] * (rank - 6))
        for gate in gates:
            turned = tf.tensordot(state, gate, [[0], [1]])
            state = tf.transpose(turned, [*range(5), rank - 1, *range(5, rank - 1)])
            states = states.write(states.size(), state)
        return state, states.read(2)

    check(turn, normal(0, 64), normal(1, 3, 2, 2))
