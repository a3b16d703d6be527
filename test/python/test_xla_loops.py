"""Loops that XLA is asked to compile as one kernel."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal
from tensorflow.python.eager import context

from tensorspool._tensorflow import _xla

xla = functools.partial(compiled, backend="xla")
ops = tf.raw_ops
STEPS = tf.constant(3)


def whole_loops(function, *args):
    """How many loops were wrapped in the last run of each of the function's specializations."""
    executable = function.get_concrete_function(*args)._inference_function.executable()
    return [plan.graph.count(b"xla_cpu_small_call") for plan in reversed(executable.function.latest_plans())]


def check_loops(fn, *args, wrapped=1, tolerance=1e-5):
    function = xla(fn)
    assert_same(function(*args), tf.function(fn)(*args), tolerance)
    assert whole_loops(function, *args) == [wrapped]


def decay(x, steps):
    for _ in tf.range(steps):
        x = tf.sin(x)
    return x


def test_only_loops_of_small_plain_ops_are_wrapped():
    def sorts(x, steps):
        for _ in tf.range(steps):
            x = decay(tf.sort(-x), steps)
        return x

    check_loops(decay, normal(0, 4), STEPS)
    check_loops(decay, normal(0, 5000), STEPS, wrapped=0)
    check_loops(sorts, normal(0, 4), STEPS)  # The inner one.


def test_a_loop_that_solves_is_one_kernel():
    def iterate(a, x, steps):
        for _ in tf.range(steps):
            x = tf.linalg.solve(a + x @ tf.transpose(x), x)
        return x

    check_loops(iterate, 4 * tf.eye(6), normal(0, 6, 2), STEPS, tolerance=1e-4)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_operands_that_xla_finds_no_use_for(count):
    def overwrite(x, y):
        for i in tf.range(count):
            x = tf.where(i >= 0, y, x)
        return x

    x, y = normal(0, 300), normal(1, 300)
    assert_same(xla(overwrite)(x, y), y if count else x)


def test_a_result_that_xla_would_like_as_a_constant():
    def after(x, limit):
        i = 0
        while i * i < limit:
            i += 1
        return x[i - 1]

    check_loops(after, normal(0, 5, 2), tf.constant(7))


def test_the_gradient_of_lookups():
    def slope(table, at):
        with tf.GradientTape() as tape:
            tape.watch(table)
            total = 0.0
            for i in tf.range(3):
                total += tf.reduce_sum(tf.gather(table, at - i) ** 2)
        return tf.convert_to_tensor(tape.gradient(total, table))

    arguments = normal(0, 200, 3), tf.constant(7)
    assert_same(xla(slope)(*arguments), tf.function(slope)(*arguments))


def moved(x):
    mask = tf.range(x.shape[0]) % 2 == 0
    return [
        tf.broadcast_to(x[:1], x.shape),
        tf.concat(tf.split(x, [1, -1])[::-1], 0),
        tf.gather(x, [2, 0]),
        tf.stack(tf.unstack(x)[:2], -1),
        tf.pad(x[1:], [[1, 0], [0, 0]]),
        tf.transpose(x[::-1]),
        tf.tile(x[:2], [2, 1]),
        tf.where(mask[:, None], x, tf.zeros_like(x)),
        tf.cast(x, tf.float32),
    ]


def computed(x):
    dtype, results = x.dtype, []
    if dtype != tf.bool:
        results += [x + x, x * x, tf.reduce_sum(x, 0), tf.reduce_sum(x), tf.add_n([x, x, x])]
    if dtype != tf.bool and not dtype.is_complex:
        results += [tf.maximum(x, x[::-1]), tf.reduce_max(x, 0), tf.reduce_mean(x, 0), tf.argmax(x, 0)]
    if dtype.is_floating or dtype.is_complex:
        results += [tf.exp(x), tf.tanh(x), tf.sqrt(x), tf.abs(x), x / (x + 1), tf.sigmoid(x), 2**x]
    if dtype.is_floating:
        results += [tf.nn.softmax(x), tf.math.erf(x), tf.cumsum(x), tf.round(x), x % 2]
    if dtype.is_floating or dtype.is_complex or dtype in (tf.int32, tf.int64):
        results += [tf.matmul(x, x, adjoint_b=True), tf.matmul(x[None], x[None], adjoint_a=True)]
        results += [tf.matmul(x, x[:1], transpose_b=True), tf.linalg.band_part(x, 0, -1)]
    if dtype in (tf.float32, tf.float64, tf.complex64, tf.complex128):
        square = tf.matmul(x, x, adjoint_b=True) + 100 * tf.eye(x.shape[0], dtype=dtype)
        results += [tf.linalg.cholesky_solve(tf.linalg.cholesky(square), x), tf.linalg.inv(square)]
    return results


DTYPES = "bool int8 uint8 int32 uint32 int64 uint64 half bfloat16 float32 float64 complex64 complex128"


@pytest.mark.parametrize(
    "dtype, shape",
    [
        *((dtype, (4, 3)) for dtype in DTYPES.split()),
        *((dtype, (15, 15)) for dtype in ("half", "bfloat16", "float32", "complex64")),
        ("float32", (4, 0)),
    ],
    ids=str,
)
def test_each_dtype_in_one_kernel(dtype, shape):
    def step(x):
        return moved(x) + (computed(x) if shape[1] else [tf.reduce_sum(x, 1), x @ tf.transpose(x)])

    def last_step(rows, steps):
        results = [tf.zeros_like(result) for result in step(rows[0])]
        for i in tf.range(steps):
            results = step(rows[i])
        return results

    rows = tf.cast(np.random.default_rng(0).integers(0, 4, (3, *shape)), dtype)
    check_loops(last_step, rows, STEPS, tolerance={"half": 1e-2, "bfloat16": 5e-2}.get(dtype, 1e-4))


def test_loops_are_wrapped_for_a_cpu_alone(monkeypatch):
    function, x = xla(decay), normal(0, 4)
    want = function(x, STEPS)
    devices = [*tf.config.list_logical_devices("CPU"), tf.config.LogicalDevice("/device:GPU:0", "GPU")]
    monkeypatch.setattr(context.Context, "list_logical_devices", lambda *_: devices)
    with tf.device("CPU:0"):
        function(x, STEPS)
    assert whole_loops(function, x, STEPS) == [1]
    assert_same(function(x, STEPS), want)
    assert whole_loops(function, x, STEPS) == [1, 0]


def test_a_scope_for_another_device_is_not_a_cpu():
    with tf.device("GPU:0"):
        assert not _xla.runs_on_cpu()


def test_a_wrapped_loop_that_xla_rejects_runs_in_its_plain_form():
    function, x = xla(decay), normal(0, 4)
    executable = function.get_concrete_function(x, STEPS)._inference_function.executable()
    arguments = [(0, tensor.dtype.as_datatype_enum, tuple(tensor.shape)) for tensor in (x, STEPS)]
    plan = executable.function.specialization(arguments, True).latest()
    for definition in tf.compat.v1.GraphDef.FromString(plan.graph).library.function:
        for node in definition.node_def:
            if node.op == "XlaCallModule":
                node.attr["module"].s = b"not StableHLO"
        context.context().remove_function(definition.signature.name)
        context.context().add_function_def(definition)
    assert whole_loops(function, x, STEPS) == [1]
    assert_same(function(x, STEPS), tf.function(decay)(x, STEPS))
    assert whole_loops(function, x, STEPS) == [0]
