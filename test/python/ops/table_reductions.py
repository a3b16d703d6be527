import itertools

import numpy as np
import tensorflow as tf
from edge_values import COMPLEXES, FLOATS, HALVES, SIGNED, UNSIGNED, array, each_op, edges, with_gradients
from harness import fails, floats, integers, op, row

ARITHMETIC = ("Sum", "Prod", "Mean", "EuclideanNorm")
EVERY = each_op(*ARITHMETIC, "Max", "Min")
POSITIONS = each_op("ArgMax", "ArgMin")
SOFTMAXES = each_op("Softmax", "LogSoftmax")
NAN, INF = np.nan, np.inf
SPECIAL_ROWS = array(
    [[1, NAN, 2], [NAN, 1, 2], [-INF, -INF, -INF], [INF, 1, -INF], [NAN, NAN, NAN], [0, -INF, 0]]
)


def along(function, axes):
    """With the axes as a constant, which is how they usually come."""

    def call(x):
        return function(x, tf.constant(axes, tf.int32))

    call.__name__ = f"{function.__name__} along {axes}"
    return call


def scans(name):
    def call(x, axis):
        ways = itertools.product((False, True), repeat=2)
        return [op(name, exclusive=exclusive, reverse=reverse)(x, axis) for exclusive, reverse in ways]

    call.__name__ = name
    return call


ROWS = [
    *(row(along(EVERY, axes), floats(3, 4, 5)) for axes in ([], 0, [1], [-1], [0, 2], [2, 1], [0, 1, 2])),
    *(
        row(op("Sum", keep_dims=True), floats(2, 3, 1, 2, 3), axes)
        for axes in ([0, 3], [1, 2, 4], [2], [0, 2, 4])
    ),
    *(row(along(EVERY, axis), SPECIAL_ROWS) for axis in (0, 1)),
    row(along(EVERY, 1), np.tile(SPECIAL_ROWS, 15)),
    *(row(along(EVERY, axis), floats(0, 3)) for axis in (0, 1)),
    *(
        row(along(each_op("Max", "Min", "Mean"), 0), integers(0, 2, dtype=dtype))
        for dtype in (tf.int8, tf.int32, tf.uint32)
    ),
    *(
        row(along(EVERY, 1), floats(3, 21, low=0.7, high=1.3, dtype=dtype), tolerance=tolerance)
        for dtype, tolerance in ((tf.float64, None), (tf.float16, 1e-2), (tf.bfloat16, None))
    ),
    *(row(along(each_op(*ARITHMETIC), 0), floats(3, 4, dtype=dtype)) for dtype in COMPLEXES),
    *(
        row(along(each_op("Sum", "Prod", "Mean", "Max", "Min"), 0), edges(dtype))
        for dtype in (*SIGNED, *UNSIGNED)
    ),
    row(along(op("Mean"), 1), [[2**31 - 1, 2**31 - 1], [-3, -4]]),
    *(row(along(each_op("Sum", "Max"), axis), floats(3, 20001, low=0)) for axis in (0, 1, [0, 1])),
    *(
        row(along(each_op("All", "Any"), axis), [[True, True], [True, False], [False, False]])
        for axis in (0, 1)
    ),
    row(along(each_op("All", "Any"), 0), np.zeros([0, 2], bool)),
    fails(op("Sum"), floats(2, 3), [2], message="Invalid reduction dimension"),
    fails(op("Max"), floats(2, 3), [1, -1], message="duplicate dimension"),
    row(op("L2Loss"), floats(3, 4)),
    row(op("L2Loss"), floats(0)),
    *(row(op("BiasAddGrad", data_format=order), floats(2, 3, 4, 5)) for order in ("NHWC", "NCHW")),
    row(op("BiasAddGrad"), floats(0, 3)),
    # Positions.
    *(row(along(POSITIONS, axis), integers(3, 40, 2, high=9).astype(np.float32)) for axis in (0, 1, -1)),
    row(along(POSITIONS, 1), integers(3, 100, high=9).astype(np.float32)),
    *(row(along(POSITIONS, 1), values) for values in (SPECIAL_ROWS, np.tile(SPECIAL_ROWS, 15), floats(0, 3))),
    *(row(POSITIONS, edges(dtype), 0) for dtype in (tf.float64, tf.float16, tf.int8, tf.int64, tf.uint64)),
    *(row(POSITIONS, array([sign * INF] * 40 + [sign * d.max], d), 0) for d in HALVES for sign in (1, -1)),
    row(op("ArgMax", output_type=tf.int32), [False, True, True], 0),
    fails(op("ArgMax"), floats(2, 0), 1, message="is empty"),
    fails(op("ArgMin"), floats(2), 1),
    # Scans.
    *(row(along(scans("Cumsum"), axis), floats(2, 5, 3)) for axis in (0, 1, -1)),
    *(row(scans("Cumprod"), floats(4, 2, dtype=dtype), 0) for dtype in (*FLOATS, *HALVES, tf.complex64)),
    *(row(scans("Cumsum"), edges(dtype), 0) for dtype in (tf.int8, tf.int32, tf.int64, tf.float32)),
    *(
        row(along(scans("Cumsum"), 1), floats(5, 700, low=0, dtype=d), tolerance=0)
        for d in (tf.float32, *HALVES)
    ),
    row(scans("Cumsum"), floats(2, 0), 1),
    row(scans("CumulativeLogsumexp"), array([[-INF, -INF, 1, 100], [1, 2, -INF, 3]]), 1),
    fails(op("Cumsum"), floats(2), 1),
    # Softmax.
    *(
        row(SOFTMAXES, floats(*shape, low=-9, high=9))
        for shape in ((1,), (2, 3, 5), (3, 37), (900, 7), (2, 5000), (0, 3), (3, 0))
    ),
    *(row(SOFTMAXES, floats(3, 19, dtype=dtype)) for dtype in (tf.float64, *HALVES)),
    *(
        row(SOFTMAXES, values)
        for values in (SPECIAL_ROWS, np.tile(SPECIAL_ROWS, 15), array([-1e9, 0, -100, 1000]))
    ),
    row(with_gradients(tf.nn.log_softmax), floats(3, 4)),
    *(
        row(op("SoftmaxCrossEntropyWithLogits"), floats(3, 20), floats(*shape, low=0))
        for shape in ((3, 20), (1, 20))
    ),
    row(op("SoftmaxCrossEntropyWithLogits"), floats(0, 3), floats(0, 3)),
    fails(op("SoftmaxCrossEntropyWithLogits"), floats(2, 3), floats(2, 2)),
    *(
        row(op("SparseSoftmaxCrossEntropyWithLogits"), floats(3, 4, dtype=dtype), [0, 3, 1])
        for dtype in (*FLOATS, tf.float16)
    ),
    row(op("SparseSoftmaxCrossEntropyWithLogits"), SPECIAL_ROWS, [0, 1, 2, 0, 1, 1]),
    fails(op("SparseSoftmaxCrossEntropyWithLogits"), floats(2, 4), [0, 4], message="outside the valid range"),
]
