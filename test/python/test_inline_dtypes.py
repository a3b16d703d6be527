"""Complex and 16-bit numbers in generated code."""

import platform

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, compiled, normal

from tensorspool import _core

HALVES = [tf.float16, tf.bfloat16]
COMPLEXES = [tf.complex64, tf.complex128]
CPUS = ["", "x86-64"] if platform.machine() == "x86_64" else [""]


def values(seed, shape, dtype):
    real = normal(seed, *shape, dtype=np.float64)
    return tf.cast(
        tf.complex(real, normal(seed + 99, *shape, dtype=np.float64)) if dtype.is_complex else real, dtype
    )


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_is_rounded_after_each_op(dtype, cpu):
    def formulas(x, y):
        nudged = [tf.cast(tf.cast(x, tf.float32) * (1 + 2.0**-bit), dtype) for bit in (8, 11, 12)]
        return x * x + x / (x + 1), x * y - y, tf.cast(x, tf.float32), x < y, nudged

    x = tf.bitcast(tf.cast(tf.range(1 << 16), tf.uint16), dtype)
    y = values(0, x.shape, dtype)
    assert_same(compiled(formulas, _compiler={"cpu": cpu})(x, y), formulas(x, y), tolerance=0)


@pytest.mark.parametrize("dtype", HALVES)
def test_positions_and_running_sums_of_halves(dtype):
    def positions(x, ones):
        return tf.argmax(x, 1), tf.argmin(-x, 1), tf.reduce_max(x, 1), tf.cumsum(ones)

    x, ones = tf.constant([[-np.inf, float(dtype.min)], [-np.inf, -1.0]], dtype), tf.ones(3000, dtype)
    assert_same(compiled(positions)(x, ones), positions(x, ones), tolerance=0)


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("shape", [[], [3], [6, 6], [5, 37], [None, None]], ids=str)
def test_complex_formulas(shape, dtype):
    def formulas(x, y):
        turned = tf.exp(tf.complex(tf.zeros_like(tf.abs(x)), tf.math.angle(y)))
        chosen = tf.where(tf.math.real(x) > tf.math.imag(y), x, tf.math.conj(y))
        return x * y + x / y - 2j, turned * tf.exp(x), chosen, x == y, tf.reduce_mean(x * tf.ones_like(y))

    x, y = (values(seed, [dim or 11 for dim in shape], dtype) for seed in (0, 1))
    check(formulas, x, y, input_signature=[tf.TensorSpec(shape, dtype)] * 2)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_functions_are_generated_and_agree_with_the_kernels_on_every_kind_of_number(dtype):
    def functions(x, y):
        unary = tf.sqrt, tf.math.log, tf.sin, tf.cos, tf.tan, tf.sinh, tf.cosh, tf.tanh
        return [*(function(x) for function in unary), x**y]

    parts = np.array([0, 1e-30, 1e-4, 0.6, 0.8, 1, 7, 60, 1e30, np.inf, np.nan])
    parts = tf.constant(np.concatenate([parts, -parts]), dtype.real_dtype)
    x = tf.complex(parts[:, None], parts)
    y = values(0, x.shape, dtype) / 8
    generated = compiled(functions)
    assert "tensorspool_call(" not in generated.explain(x, y).stages["llvm"]
    kernels = compiled(functions, _compiler={"optimize": False})
    tolerance = 60 * np.finfo(dtype.as_numpy_dtype).eps
    for found, expected in zip(generated(x, y), kernels(x, y), strict=True):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-37)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_edges(dtype):
    big, inf = float(dtype.real_dtype.max) / 8, np.inf
    x = tf.constant([3 + 4j, 5 - 12j, complex(0.6 * big, 0.8 * big), complex(inf, np.nan), 0j], dtype)
    np.testing.assert_allclose(compiled(tf.abs)(x), [5, 13, big, inf, 0], rtol=1e-6)
    np.testing.assert_allclose(compiled(lambda x, y: x / y)(x[:3], x[:3] * 1j), [-1j] * 3, atol=1e-6)
    powers = compiled(tf.exp)(tf.constant([0j, complex(inf), complex(-inf, inf), 1000 + 0j], dtype))
    np.testing.assert_array_equal(powers, [1, inf, 0, inf])


@pytest.mark.parametrize("dtype", [*HALVES, *COMPLEXES])
@pytest.mark.parametrize("size", [2, 6, 20])
def test_a_loop_of_small_products_allocates_nothing(size, dtype):
    def evolve(gates):
        state, seen = tf.eye(size, dtype=dtype), tf.TensorArray(dtype, tf.shape(gates)[0])
        for t in tf.range(tf.shape(gates)[0]):
            turned = tf.matmul(gates[t], state, adjoint_a=True) + tf.einsum("ij,kj->ik", state, gates[t])
            state = turned / (8 * size) + tf.linalg.adjoint(gates[t])[::-1]
            seen = seen.write(t, tf.reduce_sum(state, 0) + tf.linalg.diag_part(state))
        return seen.stack()

    gates, ours = values(0, [300, size, size], dtype), compiled(evolve)
    assert_same(ours(gates), tf.function(evolve)(gates), 3e-2 if dtype.size == 2 else 1e-5)
    before = _core.counters()["allocations"]
    ours(gates)
    assert _core.counters()["allocations"] - before < 50


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_small_complex_solves(dtype):
    def solves(a, b):
        lower = tf.linalg.triangular_solve(a, b, adjoint=True)
        return tf.linalg.solve(a, b), tf.linalg.solve(a, b, adjoint=True), tf.linalg.inv(a), lower

    check(solves, values(0, [4, 4], dtype), values(1, [4, 3], dtype), tolerance=1e-4)


@pytest.mark.parametrize("dtype", HALVES)
def test_a_loops_half_weights_are_converted_once(dtype):
    def cell(weights, state, steps):
        for _ in tf.range(steps):
            state = tf.tanh(state @ weights / 10)
        return state

    args = values(0, [100, 100], dtype), values(1, [4, 100], dtype), tf.constant(3)
    check(cell, *args, tolerance=3e-2)
    before, _, inside = compiled(cell).explain(*args).stages["optimised"].partition("scf.while")
    assert "tensor<100x100xf32>" in before and "-> tensor<100x100xf32>" not in inside
