"""The XLA back end inside a graph, a saved model, and a function that XLA compiles."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, line_of, normal, run_python
from tensorflow.python.ops.handle_data_util import get_handle_data, set_handle_data
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

import tensorspool

xla = functools.partial(compiled, backend="xla")


def count_to(limit):
    out, i = tf.TensorArray(tf.int32, size=0, dynamic_size=True), 0
    while i != limit:
        out, i = out.write(i, i * i), i + 1
    return out.stack()


def ops_of(function, *args):
    graph = function.get_concrete_function(*args).graph.as_graph_def()
    return {node.op for definition in graph.library.function for node in definition.node_def}


def test_a_graph_needs_no_python_at_any_length():
    inner = xla(count_to)
    outer = tf.function(lambda limit: inner(limit) + 1)
    for limit in 5, 500, 20_000:
        np.testing.assert_array_equal(outer(tf.constant(limit)), np.arange(limit) ** 2 + 1)
    found = ops_of(outer, tf.constant(5))
    assert "XlaDynamicUpdateSlice" in found and "EagerPyFunc" not in found
    assert inner.get_concrete_function(tf.constant(5))._inference_function.executable().function.runs == 0


def test_an_overflow_repeats_no_effect_and_an_error_loses_none():
    calls, marks = tf.Variable(0), tf.Variable([0, 0])

    @xla
    def inner(limit, at):
        calls.assign_add(1)
        marks.scatter_nd_update([[1]], [limit])
        return count_to(limit)[at]

    outer = tf.function(lambda *args: (inner(*args), calls.read_value()))
    assert_same(outer(tf.constant(100), tf.constant(99)), (tf.constant(99 * 99), tf.constant(1)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="slice index 7 of") as caught:
        outer(tf.constant(3), tf.constant(7))
    assert line_of(inner, "return").replace('"', "") in caught.value.message
    assert (calls.numpy(), marks.numpy().tolist()) == (2, [0, 3])


def test_a_variable_that_is_passed_and_captured_in_a_graph():
    def program(jit):
        level = tf.Variable(1.0)
        inner = jit(lambda same: (same.assign_add(1.0), level.assign(level * 10.0))[1])
        return tf.function(lambda: inner(level))(), level.numpy()

    check_program(program, backend="xla")


@pytest.mark.parametrize("shape", [[8], [None]], ids=["static", "unknown"])
def test_each_place_that_calls_has_the_same_seeded_stream(shape):
    noisy = xla(lambda x: x + tf.random.uniform([8], seed=7))
    outer = tf.function(lambda x, y: (noisy(x), noisy(y)), input_signature=[tf.TensorSpec(shape)] * 2)
    first, second = outer(tf.zeros(8), tf.zeros(8)), outer(tf.zeros(8), tf.zeros(8))
    assert_same(*first, 0)
    assert not np.array_equal(first[0], second[0])


def test_seeded_draws_for_unknown_shapes_are_tensorflows():
    def program(jit):
        tf.random.set_seed(3)
        noisy = jit(lambda x: x + tf.random.uniform(tf.shape(x), seed=7))
        outer = tf.function(lambda x: noisy(x), input_signature=[tf.TensorSpec([None])])
        return [outer(tf.zeros(8)) for _ in range(3)]

    check_program(program, backend="xla")


def unknown_length(jit):
    total = tf.Variable(0.0)

    @jit
    def running(x, at):
        total.assign_add(tf.reduce_sum(x))
        return tf.scan(lambda level, row: tf.tanh(level + row), x)[at]

    def step(x, at):
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = running(x, at)
        return value, tape.gradient(value, x), total.read_value()

    return tf.function(step, input_signature=[tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)])


def test_a_call_that_needs_the_compiler_is_one_op_of_ours():
    ours, plain = unknown_length(xla), unknown_length(tf.function)
    for length in 3, 5, 7, 9:
        assert_same(ours(normal(0, length), 2), plain(normal(0, length), 2))
    found = ops_of(ours)
    assert "TensorspoolXlaCall" in found and "EagerPyFunc" not in found
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)slice index 4.*tf\.scan"):
        ours(normal(0, 3), 4)


def test_that_op_says_what_xla_refuses():
    inner = xla(lambda x: tf.math.segment_sum(x, tf.range(tf.size(x))))
    with pytest.raises(tf.errors.UnimplementedError, match=r"(?s)XLA cannot run.*segment_sum"):
        tf.function(lambda x: inner(x), input_signature=[tf.TensorSpec([None])])(tf.ones(3))


def test_that_op_runs_in_another_process_on_one_thread(tmp_path):
    inner = xla(lambda x: count_to(tf.size(x)))
    graph = (
        tf.function(lambda x: tf.identity(inner(x), "y")).get_concrete_function(tf.TensorSpec([None])).graph
    )
    (tmp_path / "graph").write_bytes(graph.as_graph_def().SerializeToString())
    script = """
        import pathlib, sys
        import numpy as np, tensorflow as tf, tensorspool
        tensorspool.function(lambda: None)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        with tf.Graph().as_default():
            graph = tf.compat.v1.GraphDef.FromString(pathlib.Path(sys.argv[1]).read_bytes())
            tf.import_graph_def(graph, name="")
            with tf.compat.v1.Session() as session:
                print(session.run("y:0", {"x:0": np.ones(100)})[-1])
    """
    assert run_python(script, tmp_path / "graph").stdout.strip() == str(99 * 99)


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_two_handles_of_one_variable(backend):
    def program(jit):
        handles = [
            tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name=f"twice in {backend}")
            for _ in "ab"
        ]
        tf.raw_ops.AssignVariableOp(resource=handles[0], value=1.0)
        one, other = (
            BaseResourceVariable(shape=[], dtype=tf.float32, handle=handle, handle_name="v")
            for handle in handles
        )
        for handle in handles:
            set_handle_data(handle, get_handle_data(tf.Variable(0.0).handle))

        @jit
        def update():
            with (
                tf.control_dependencies([one.assign(other + 1.0)]),
                tf.control_dependencies([other.assign(other * 10.0)]),
            ):
                return one + 0.0

        return update(), one.numpy()

    check_program(program, backend=backend)


def test_vectorized_map():
    def program(jit):
        inner = jit(lambda limit: tf.reduce_sum(count_to(limit)))
        return tf.function(
            lambda limits: (tf.vectorized_map if jit is not tf.function else tf.map_fn)(inner, limits)
        )(tf.constant([3, 5]))

    check_program(program, backend="xla")


def test_a_saved_model_holds_the_rewritten_program(tmp_path):
    module, spec = tf.Module(), [tf.TensorSpec([], tf.int32)]
    module.calls = tf.Variable(0)

    @xla(input_signature=spec, capacity=20)
    def direct(limit):
        module.calls.assign_add(1)
        return count_to(limit)

    module.direct, module.nested = direct, tf.function(lambda limit: -direct(limit), input_signature=spec)
    module.nested.get_concrete_function()
    tf.saved_model.save(module, tmp_path, signatures={"count": direct})
    saved = (tmp_path / "saved_model.pb").read_bytes()
    assert b"XlaDynamicUpdateSlice" in saved and b"PyFunc" not in saved and b"XlaCallModule" not in saved
    script = """
        import sys
        import numpy as np, tensorflow as tf
        sys.modules["tensorspool"] = None
        model = tf.saved_model.load(sys.argv[1])
        for limit in 7, 2000:
            (counted,) = model.signatures["count"](tf.constant(limit)).values()
            assert np.array_equal(counted, np.arange(limit) ** 2)
            assert np.array_equal(model.nested(limit), -np.arange(limit) ** 2)
        assert model.calls.numpy() == 4
    """
    run_python(script, tmp_path)


def test_a_saved_model_with_counted_loops_and_casts_loads_and_has_gradients(tmp_path):
    def program(jit):
        module, spec = tf.Module(), [tf.TensorSpec([3])]
        module.decay = tf.Variable(0.9)

        def relax(x):
            for _ in tf.range(4):
                x = module.decay * tf.sin(x)
            return x

        module.relax = jit(relax, input_signature=spec)
        served = jit(lambda x: (tf.stop_gradient(relax(x)), tf.cast(9 * relax(x), tf.int16)))
        module.both = tf.function(lambda x: (2 * module.relax(x), served(x)), input_signature=spec)
        module.both.get_concrete_function()
        tf.saved_model.save(module, tmp_path, signatures=module.relax)
        assert (b"__tensorspool_xla" in (tmp_path / "saved_model.pb").read_bytes()) == (
            jit is not tf.function
        )
        loaded, x = tf.saved_model.load(tmp_path), normal(0, 3)
        with tf.GradientTape() as tape:
            tape.watch(x)
            (relaxed, fixed), signed = loaded.both(x), loaded.signatures["serving_default"](x)
            loss = relaxed * signed["output_0"] + fixed[0]
        return loss, fixed, tape.gradient(loss, [x, loaded.decay])

    check_program(program, backend="xla")


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_a_proven_program_is_inlined_under_jit_compile(backend):
    total = tf.Variable(1.0)

    @compiled(backend=backend)
    def add_up(x):
        array = tf.TensorArray(tf.float32, size=2, dynamic_size=True)
        for i in tf.range(5):
            array = array.write(i, x[i])
        total.assign_add(tf.reduce_sum(array.stack()))
        return tf.sqrt(x * x - x[::-1][::-1] * x)

    x = normal(0, 5)
    assert_same(tf.function(lambda x: add_up(x), jit_compile=True)(x), tf.zeros(5), 0)
    assert_same(total, 1 + tf.reduce_sum(x))


@pytest.mark.parametrize("fn", [count_to, lambda at: tf.gather([1, 2], at)])
def test_a_program_that_could_fail_is_refused_under_jit_compile(fn):
    inner = xla(fn)
    with pytest.raises(tensorspool.UnsupportedError, match="jit_compile"):
        tf.function(lambda n: inner(n), jit_compile=True)(tf.constant(1))
