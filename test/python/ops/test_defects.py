"""Programs on which TensorFlow's list and array ops crash or are wrong, and so cannot be the reference."""

import numpy as np
import pytest
import tensorflow as tf
from harness import op

import tensorspool


def run(function, *inputs):
    tensors = [tf.constant(value) for value in inputs]
    signature = [tf.TensorSpec(None, tensor.dtype) for tensor in tensors]
    return tensorspool.function(function, input_signature=signature, fallback=False)(*tensors)


def growing(**options):
    return tf.TensorArray(tf.float32, size=0, dynamic_size=True, **options)


def gradient(function):
    def call(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *others)
        return tape.gradient(y, x)

    return call


def test_write_to_a_negative_index_of_a_growing_array():
    with pytest.raises(tf.errors.InvalidArgumentError, match="element -1"):
        run(lambda index: growing().write(index, 1.0).stack(), -1)


def test_scatter_to_a_negative_index():
    with pytest.raises(tf.errors.InvalidArgumentError, match="non-negative"):
        run(lambda at: growing().scatter(at, [1.0, 2.0]).stack(), [0, -1])


def test_the_gap_that_a_scatter_leaves_holds_zeros():
    got = run(lambda at: growing().scatter(at, [[1, 2.0], [3, 4]]).stack(), [3, 1])
    np.testing.assert_array_equal(got, [[0, 0], [3, 4], [0, 0], [1, 2]])


def test_scatter_of_rows_that_break_the_declared_shape():
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        run(lambda rows: growing(element_shape=[3]).scatter([0], rows).stack(), [[1.0, 2.0]])


def weighted_gather(x, at):
    return tf.TensorArray(tf.float32, 2).unstack(x).gather(at) * [1.0, 10.0, 100.0]


def test_gradient_of_a_gather_adds_up_repeats():
    np.testing.assert_array_equal(run(gradient(weighted_gather), [5.0, 6.0], [0, 1, 0]), [101, 10])
    np.testing.assert_array_equal(
        run(gradient(lambda x: weighted_gather(x, [0, 0, 1])), [5.0, 6.0]), [11, 100]
    )


def test_gradient_of_a_gather_for_a_tape_outside():
    compiled = tensorspool.function(weighted_gather, fallback=False)
    np.testing.assert_array_equal(
        gradient(compiled)(tf.constant([5.0, 6.0]), tf.constant([0, 1, 0])), [101, 10]
    )


def test_gradient_of_a_gather_in_a_loop():
    def total(x):
        items, result = tf.TensorArray(tf.float32, 2).unstack(x), 0.0
        for step in tf.range(2):
            result += tf.reduce_sum(items.gather([step, step, 0]))
        return result

    np.testing.assert_array_equal(run(gradient(total), [5.0, 6.0]), [4, 2])


def test_gradient_of_a_scatter_skips_overwritten_rows():
    def into_array(x, at):
        return tf.TensorArray(tf.float32, 2).scatter(at, x).stack()

    def into_new_list(x, at):
        return op("TensorListStack", element_dtype=tf.float32)(op("TensorListScatterV2")(x, at, -1, -1), -1)

    for function in (into_array, into_new_list):
        got = run(gradient(function), np.ones([3, 2], np.float32), [1, 0, 1])
        np.testing.assert_array_equal(got, [[0, 0], [1, 1], [1, 1]])


def test_gradient_of_a_scatter_that_lengthens_the_array():
    def lengthened(x):
        return growing().unstack(x).scatter([1, 2], 3 * x).stack() * [1.0, 10.0, 100.0]

    np.testing.assert_array_equal(run(gradient(lengthened), [5.0, 6.0]), [31, 300])


def test_plain_tensorflow_keeps_its_own_gradients():
    traced = tf.function(gradient(weighted_gather)).get_concrete_function(
        tf.ones([2]), tf.constant([0, 1, 0])
    )
    assert "UnsortedSegmentSum" not in {node.type for node in traced.graph.get_operations()}


def test_concat_of_a_gradient_array_that_no_split_filled():
    def joined(x):
        handle, flow = op("TensorArrayV3", dtype=tf.float32)(2)
        flow = op("TensorArrayScatterV3")(handle, [0, 1], x, flow)
        handle, flow = op("TensorArrayGradV3", source="a")(handle, flow)
        flow = op("TensorArrayWriteV3")(handle, 1, x[0], flow)
        return op("TensorArrayConcatV3", dtype=tf.float32)(handle, flow).value

    np.testing.assert_array_equal(run(joined, [[1.0, 2.0], [3.0, 4.0]]), [0, 0, 1, 2])


def test_stacked_copies_that_grappler_puts_in_another_order():
    @tensorspool.function(fallback=False)
    def weighed(x):
        column = tf.split(x, 2, 1)[1]
        flat = tf.reshape(tf.stack([column, column, column], 1), [-1])
        return flat * tf.cast(tf.range(tf.size(flat)), tf.float32)

    np.testing.assert_array_equal(weighed(tf.constant([[0.0, 1.0], [2.0, 3.0]])), [0, 1, 2, 9, 12, 15])
