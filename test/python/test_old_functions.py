"""Graphs that hold functions of TensorFlow 1's kind, and the ops that call them."""

import pytest
import tensorflow as tf
from comparing import check, compiled, normal
from tensorflow.python.framework.function import Defun
from tensorflow.python.ops import functional_ops


def test_ctc_loss_with_dense_labels():
    def loss_and_gradient(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            loss = tf.nn.ctc_loss(tf.constant([[1, 2], [3, 0]]), logits, [2, 1], [5, 4])
        return loss, tape.gradient(loss, logits)

    check(loss_and_gradient, normal(0, 5, 2, 4), tolerance=1e-4)


def test_an_imported_graph_with_a_loop():
    traced = tf.function(lambda xs: tf.scan(tf.multiply, xs)).get_concrete_function(tf.TensorSpec([None]))
    stored = traced.graph.as_graph_def()
    names = traced.inputs[0].name, traced.outputs[0].name
    check(lambda xs: tf.import_graph_def(stored, {names[0]: xs}, [names[1]])[0], normal(0, 4))


@pytest.mark.parametrize("bounds", [(0, 5, 1), (7, 0, -3), (2, 2, 0), (1, 6, 4)])
def test_for(bounds):
    @Defun(tf.int32, tf.float32)
    def body(index, total):
        return 2 * total + tf.cast(index, tf.float32)

    def run(start, limit, delta):
        return functional_ops.For(start, limit, delta, [1.0], body)

    check(run, *map(tf.constant, bounds))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid start/limit/delta"):
        compiled(run)(*map(tf.constant, (0, 3, -1)))


def test_symbolic_gradients():
    @Defun(tf.float32)
    def inner(x):
        return tf.sin(x)

    @Defun(tf.float32, tf.float32)
    def outer(x, y):
        return inner(x * y) * x

    @Defun(tf.float32, tf.float32)
    def steep(x, slope):
        return 5 * slope

    @Defun(tf.float32, grad_func=steep)
    def custom(x):
        return x * x

    def slopes(x, y):
        return tf.gradients(outer(x, y) + custom(y), [x, y])

    assert "SymbolicGradient" in {
        op.type for op in tf.function(slopes).get_concrete_function(*[tf.ones(3)] * 2).graph.get_operations()
    }
    check(slopes, normal(0, 3), normal(1, 3))
