"""Gathers, scatters and the ops that find indices."""

import numpy as np
import tensorflow as tf
from harness import Many, fails, floats, integers, of_each_size, op, row

CUBE = floats(3, 4, 5)
NONE = np.zeros([0], np.int32)
NO_PAIRS = np.zeros([0, 2], np.int32)
PAIRS = [[2, 3], [0, 1], [2, 3]]

GATHERS = [
    row(op("Gather"), CUBE, [2, 0]),
    *(row(op("GatherV2"), CUBE, at, axis) for at in (1, [2, 2, 0], [[0], [1]], NONE) for axis in (0, 1, -1)),
    *(row(op("GatherV2"), x, np.array([3, 0], np.int64), 0) for x in of_each_size(4)),
    row(op("GatherV2"), CUBE, np.array([1], np.int16), 0),
    row(op("GatherV2"), floats(3, 0), [7], 0),
    *(row(op("GatherV2", batch_dims=1), CUBE, integers(3, 2, high=4), axis) for axis in (1, 2)),
    row(op("GatherV2", batch_dims=2), CUBE, integers(3, 4, high=5), 2),
    row(lambda x, at: op("GatherV2", batch_dims=-1)(x, at, 2), CUBE, integers(3, 4, 2, high=5)),
    fails(op("GatherV2"), CUBE, [[0, 3]], 0, message="indices[0,1] = 3 is not in [0, 3)"),
    *(fails(op("GatherV2"), x, at, 0) for x, at in [(CUBE, -1), (floats(0), [0]), (floats(), 0)]),
    fails(op("GatherV2"), CUBE, 0, 3),
    fails(op("GatherV2", batch_dims=1), CUBE, [[0], [0]], 1),
    *(row(op("GatherNd"), CUBE, at) for at in ([1], [1, 2, 3], PAIRS, [[[0]], [[2]]], NO_PAIRS, NO_PAIRS.T)),
    *(row(op("GatherNd"), x, PAIRS) for x in of_each_size(3, 4)),
    row(op("GatherNd", bad_indices_policy="IGNORE"), CUBE, [[3, 0], [1, 1]]),
    *(fails(op("GatherNd"), CUBE, at) for at in ([[0, 4]], [[-1]], [0, 0, 0, 0], 0)),
    *(
        row(op("GatherNd"), floats(3, 4, 3, 5, 3), integers(700, depth, low=0, high=3, dtype=dtype))
        for depth in range(1, 6)
        for dtype in (tf.int32, tf.int64)
    ),
    *(
        fails(op("GatherNd"), CUBE, np.array([[1, 1]] * 600 + [[1, bad]]), message="600")
        for bad in (4, -1, 2**32)
    ),
    fails(op("GatherNd"), floats(2, 0), [[0]]),
    row(op("DynamicPartition", num_partitions=4), CUBE, integers(3, 4, high=3)),
    row(op("DynamicPartition", num_partitions=2), [b"a", b"b"], 1),
    *(fails(op("DynamicPartition", num_partitions=2), CUBE, at) for at in ([0, 2, 0], [0, -1, 0], [0, 1])),
]

UPDATES = ("Update", "Add", "Sub", "Min", "Max")
SCATTERS = [
    row(op("ScatterNd"), PAIRS, floats(3, 5), [3, 4, 5]),
    *(row(op("ScatterNd"), PAIRS, x, [3, 4]) for x in [*of_each_size(3)[:-1], [True, False, True]]),
    row(op("ScatterNd"), np.array([[[1]], [[0]]], np.int64), floats(2, 1, 2), np.array([3, 2], np.int64)),
    row(op("ScatterNd"), NO_PAIRS, floats(0), [0, 2]),
    row(op("ScatterNd", bad_indices_policy="IGNORE"), [[5], [1]], floats(2), [3]),
    *(fails(op("ScatterNd"), at, floats(1), [3]) for at in ([[3]], [[-1]], [[0], [1]], [[0, 0]])),
    fails(op("ScatterNd"), [[0]], floats(1), [0]),
    *(row(op("TensorScatter" + how), CUBE, PAIRS, floats(3, 5)) for how in UPDATES),
    *(row(op("TensorScatter" + how), integers(3, 4), PAIRS, integers(3)) for how in UPDATES),
    *(row(op("TensorScatterUpdate"), x, [[2], [0]], x[:2]) for x in of_each_size(3)),
    row(lambda x: (tf.tensor_scatter_nd_add(x, [[0], [1], [2]], x), x), CUBE),
    row(op("TensorScatterUpdate"), CUBE, NO_PAIRS, floats(0, 5)),
    fails(
        op("TensorScatterUpdate"), CUBE, [[0, 4]], floats(1, 5), message="indices[0] = [0, 4] does not index"
    ),
    fails(op("TensorScatterAdd"), CUBE, [[0, 0]], floats(1, 4)),
    fails(op("TensorScatterUpdate"), floats(3), [1], floats(1)),
    *(row(op("Inplace" + how), CUBE, [2, 0], floats(2, 4, 5)) for how in UPDATES[:3]),
    fails(op("InplaceAdd"), CUBE, [0], floats(1, 4, 4)),
    *(
        row(
            op(name),
            Many(1, [[3, 0]], [2], NONE),
            Many(floats(2), floats(1, 2, 2), floats(1, 2), floats(0, 2)),
        )
        for name in ("DynamicStitch", "ParallelDynamicStitch")
    ),
    row(op("DynamicStitch"), Many([0, 1], [1]), Many([b"a", b"b"], [b"c"])),
    fails(op("DynamicStitch"), Many([0, -1]), Many(floats(2))),
    fails(op("DynamicStitch"), Many([0], [1]), Many(floats(1, 2), floats(1, 3))),
    row(op("SparseToDense"), [[0, 1], [2, 0]], [3, 2], floats(2), -1.0),
    row(op("SparseToDense"), [1, 3], [5], b"x", b""),
    row(op("SparseToDense"), 2, [3], 1, 0),
    row(op("SparseToDense", validate_indices=False), [3, 1], [5], [1, 2], 0),
    *(fails(op("SparseToDense"), at, [5], 1, 0) for at in ([3, 1], [1, 1], [5], [[0, 0]])),
]

SEARCHES = [
    *(row(op("Where"), x) for x in (CUBE > 0, [True], np.zeros([2, 0], bool), integers(9, high=2))),
    row(op("Where"), [0.0, -0.0, np.nan, 1.0]),
    fails(op("Where"), True),
    row(op("Where"), np.array([0, 1j, 1], np.complex64)),
    *(row(op("UnravelIndex"), at, [3, 4, 5]) for at in (37, [0, 59, 22, -23])),
    *(fails(op("UnravelIndex"), at, dims) for at, dims in [(6, [2, 3]), (0, [2, 0])]),
    row(op("ListDiff"), [5, 1, 2, 1, 7], [1, 9]),
    row(op("ListDiff", out_idx=tf.int64), [0.0, np.nan, 2.0], [-0.0, np.nan]),
    row(op("ListDiff"), [b"a", b"", b"b"], [b""]),
    *(row(op("ToBool"), x) for x in (0, 2.5, False, b"", b"a", [0], NONE)),
]


def in_loop(step, start):
    return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, step(x)), (0, start))[1]


def gradient_of_lookups(lookup):
    def call(table, at):
        with tf.GradientTape() as tape:
            tape.watch(table)
            total = in_loop(lambda x: tf.sin(x + tf.reshape(tf.reduce_sum(lookup(table, at)), [])), 0.0)
        return tf.convert_to_tensor(tape.gradient(total, table))

    return call


def summed_segments(start, rows, ids, count):
    def step(x):
        return tf.add_n([x, tf.math.unsorted_segment_sum(rows, ids, count)])

    return start, in_loop(step, tf.compat.v1.placeholder_with_default(start, None))


# The compiler adds these terms row by row.
TABLE = floats(200, 3)
RUNNING_SUMS = [
    *(row(gradient_of_lookups(tf.gather), TABLE, at, tolerance=1e-4) for at in (7, [[5, 199], [5, 0]])),
    row(gradient_of_lookups(tf.gather_nd), TABLE, [[5, 1], [5, 1], [9, 0]], tolerance=1e-4),
    row(summed_segments, TABLE, floats(4, 3), [3, -1, 3, 199], 200),
    fails(summed_segments, TABLE, floats(1, 3), [200], 200, message="out of range"),
    fails(summed_segments, TABLE, floats(1, 3), [0], 300),
]

ROWS = GATHERS + SCATTERS + SEARCHES + RUNNING_SUMS
