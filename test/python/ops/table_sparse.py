"""Arithmetic on sparse tensors."""

import numpy as np
import tensorflow as tf
from edge_values import FLOATS, array, each_op, with_gradients
from harness import fails, floats, integers, op, row

SHAPE = np.array([4, 5])
AT = np.array([[0, 1], [0, 3], [2, 0], [2, 3], [3, 2]])
OTHER_AT = np.array([[0, 0], [0, 3], [2, 3], [3, 4]])
CUBE = np.argwhere(integers(3, 4, 5) < 40), np.array([3, 4, 5])
EMPTY = np.zeros([0, 2], np.int64), floats(0), SHAPE
WITH_DENSE = each_op("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv")


def both(dtype):
    return AT, array([1, 2, -3, 4, 5], dtype), SHAPE, OTHER_AT, array([-1, -2, 6, 7], dtype), SHAPE


def reductions(keep_dims):
    names = ("SparseReduceSum", "SparseReduceSumSparse", "SparseReduceMax", "SparseReduceMaxSparse")
    return lambda *inputs: [op(name, keep_dims=keep_dims)(*inputs) for name in names]


def attention(values, others, dense):
    links = tf.sparse.add(
        tf.SparseTensor(AT, values, SHAPE) * dense, tf.SparseTensor(OTHER_AT, others, SHAPE), 0.1
    )
    shares = tf.sparse.softmax(links / (1 + dense * dense))
    return tf.sparse.add(shares, dense) * tf.sparse.reduce_sum(links, 0)


ROWS = [
    *(
        row(op("SparseAdd"), *both(dtype), array(threshold, dtype.real_dtype))
        for dtype in (tf.float32, tf.int64, tf.int8, tf.complex128)
        for threshold in (0, 1)
    ),
    row(op("SparseAdd"), *EMPTY, AT, floats(5), SHAPE, 0.0),
    fails(op("SparseAdd"), *both(tf.float32)[:5], SHAPE + 1, 0.0),
    row(op("SparseAddGrad"), floats(3), AT, OTHER_AT, np.array([[0, 1], [2, 3], [3, 4]])),
    *(row(each_op("SparseSparseMaximum", "SparseSparseMinimum"), *both(d)) for d in (tf.float64, tf.int32)),
    row(
        each_op("SparseSparseMaximum", "SparseSparseMinimum"),
        *(
            part
            for values in ([1, np.nan, 2, 3], [np.nan, 1, 3, 2])
            for part in (AT[:4], array(values), SHAPE)
        ),
    ),
    *(row(op("SparseTensorDenseAdd"), AT.astype(d), floats(5), SHAPE.astype(d), floats(4, 5)) for d in "il"),
    fails(op("SparseTensorDenseAdd"), AT + 1, floats(5), SHAPE, floats(4, 5)),
    fails(op("SparseTensorDenseAdd"), AT, floats(5), SHAPE, floats(5)),
    *(row(WITH_DENSE, AT, floats(5), SHAPE, floats(*shape)) for shape in ((), (5,), (4, 1), (4, 5))),
    row(WITH_DENSE, AT, integers(5, low=-50), SHAPE, integers(5, low=1, high=9)),
    row(WITH_DENSE, *EMPTY, floats(5)),
    fails(op("SparseDenseCwiseMul"), AT, floats(5), SHAPE, floats(2, 4, 5)),
    fails(op("SparseDenseCwiseMul"), AT + 1, floats(5), SHAPE, floats(4, 5)),
    *(row(op("SparseSoftmax"), at, floats(5, dtype=d), SHAPE) for at in (AT, AT[::-1]) for d in FLOATS),
    row(op("SparseSoftmax"), CUBE[0], floats(len(CUBE[0])), CUBE[1]),
    row(op("SparseSoftmax"), *EMPTY),
    fails(op("SparseSoftmax"), AT[:, :1], floats(5), SHAPE[:1]),
    *(
        row(reductions(keep_dims), CUBE[0], floats(len(CUBE[0])), CUBE[1], np.array(axes, np.int32))
        for keep_dims in (False, True)
        for axes in (0, [-1], [2, 0], [0, 1, 2], [])
    ),
    row(reductions(False), AT, integers(5, low=-9, high=0), SHAPE, 1),
    row(reductions(False), *EMPTY, 0),
    fails(op("SparseReduceSum"), AT, floats(5), SHAPE, 2),
    row(with_gradients(attention), floats(5), floats(4), floats(4, 5), needs="static", tolerance=1e-4),
]
