"""Formulas whose result under tf.function differs in kind from what their ops give one by one."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import compiled

import tensorspool

m = tf.math
LOGITS = [[120.0, 0.0, 3.0], [19.0, -3.0, 31.0]]
TINY = [[1e-10, -1e-12, 3e-9]]
EDGES = [[-np.inf, -0.0, 0.0], [np.nan, 4.0, 3e38]]


def in_a_loop(formula):
    return lambda x: tf.map_fn(
        formula, x[None], tf.function(formula).get_concrete_function(x).outputs[0].dtype
    )


def shared_softmax(x):
    shares = tf.nn.softmax(x)
    return m.log(shares) + shares


REWRITTEN = {
    "log of softmax": (lambda x: m.log(tf.nn.softmax(x)), LOGITS),
    "written twice": (lambda x: m.log(tf.nn.softmax(x)) * m.log(tf.nn.softmax(x) / 1.0), LOGITS),
    "in a loop": (in_a_loop(lambda x: m.log(tf.nn.softmax(x))), LOGITS),
    "log1p": (lambda x: m.log(1 + x), TINY),
    "log1p with a vector": (lambda x: m.log(x + tf.ones_like(x)), TINY),
    "log1p of a sum": (lambda x: m.log(1 + x + m.abs(x) * 2), TINY),
    "softplus": (lambda x: m.log(1 + m.exp(-x / 2)), LOGITS),
    "expm1": (lambda x: (m.exp(x) - 1) / x * m.exp(x), TINY),
    "argmax": (lambda x: tf.argmax(m.tanh(m.sigmoid(x)), 1), LOGITS),
    "argmin": (lambda x: tf.argmin(-m.sigmoid(x), 1), LOGITS),
    "max": (lambda x: tf.reduce_max(m.sqrt(x), 1), LOGITS),
    "min": (lambda x: tf.reduce_min(m.rsqrt(x), 1), LOGITS),
    "pooling": (lambda x: tf.nn.max_pool2d(m.log(-x[None, :, :, None]), 2, 1, "VALID"), [[1, 2.0]] * 2),
    "root": (lambda x: x**0.5, EDGES),
    "reciprocal root": (lambda x: x**-0.5, EDGES),
    "not less": (lambda x: ~(x < 1), EDGES),
    "two reciprocals": (lambda x: 1 / (1 / x), EDGES),
    "zero added": (lambda x: 1 / (x + 0.0), EDGES),
    "taken from zero": (lambda x: 1 / (0.0 - x), EDGES),
}
AS_WRITTEN = {
    "shared softmax": (shared_softmax, LOGITS),
    "softmax over columns": (lambda x: m.log(tf.nn.softmax(x * 2, 0)), LOGITS),
    "shared sigmoid": (lambda x: tf.argmax(m.sigmoid(x), 1) + tf.cast(m.sigmoid(x)[0, 0], tf.int64), LOGITS),
    "logarithm of a difference": (lambda x: m.log(1 - x), TINY),
    "one minus exp": (lambda x: 1 - m.exp(x), TINY),
    "ones that broadcast": (lambda x: m.log(x + tf.ones([2, 3])), TINY),
    "sum of scalars": (lambda x: m.log(1 + x[0, 0] + x[0, 2]), TINY),
    "shared comparison": (lambda x: ~(x < 1) | (x < 1), EDGES),
}


def agree(a, b):
    a, b = (np.asarray(each, np.float64) for each in (a, b))
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-5, atol=0, equal_nan=True)


@pytest.mark.parametrize("backend", ["native", "xla"])
@pytest.mark.parametrize("name", REWRITTEN | AS_WRITTEN)
def test_formulas_give_what_tf_function_gives(name, backend):
    formula, values = (REWRITTEN | AS_WRITTEN)[name]
    x = tf.constant(values)
    want = tf.function(formula, autograph=False)(x)
    assert agree(formula(x), want) == (name in AS_WRITTEN)
    got = compiled(formula, autograph=False, backend=backend)(x)
    assert agree(got, want), (got, want)


def test_a_loaded_model_is_stabilised_too(tmp_path):
    function = tf.function(lambda x: {"y": m.log(tf.nn.softmax(x))}, [tf.TensorSpec([None, 3], name="x")])
    tf.saved_model.save(tf.Module(), str(tmp_path), function)
    assert agree(tensorspool.load(tmp_path)(x=LOGITS)["y"], function(LOGITS)["y"])
