import numpy as np
import tensorflow as tf
from edge_values import array, each_op, with_gradients
from harness import fails, floats, integers, op, row

KINDS = ("Sum", "Prod", "Max", "Min")
SORTED = each_op("SegmentMean", *(f"Segment{kind}" for kind in KINDS))
UNSORTED = each_op(*(f"UnsortedSegment{kind}" for kind in KINDS))
SPARSE_KINDS = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
IDS = [1, 1, 1, 3, 4, 4]
PICKS = [3, 0, 3, 1, 0, 0]
SPECIAL = array([1, np.nan, 2, -np.inf, np.nan, 1])


def sparse(suffix=""):
    return each_op(*(kind + suffix for kind in SPARSE_KINDS))


ROWS = [
    *(row(SORTED, floats(6, 2, 3, dtype=dtype), IDS) for dtype in (tf.float32, tf.float64, tf.float16)),
    row(SORTED, integers(6, low=-9, high=9), IDS),
    row(SORTED, floats(0, 2), integers(0)),
    row(SORTED, SPECIAL, IDS),
    row(each_op("SegmentSum", "SegmentMean"), floats(6, dtype=tf.complex64), IDS),
    row(with_gradients(tf.math.segment_max), floats(6, 2), IDS),
    fails(op("SegmentSum"), floats(3), [0, 2, 1]),
    fails(op("SegmentSum"), floats(2), [-1, 0]),
    fails(op("SegmentSum"), floats(3), [0, 0]),
    *(
        row(UNSORTED, floats(2, 3, 4, dtype=dtype), [[2, 0, -1], [2, 1, 0]], 3)
        for dtype in (tf.float32, tf.bfloat16)
    ),
    *(
        row(UNSORTED, floats(2, dtype=dtype), [2, 0], 4, tolerance=0)
        for dtype in (tf.float32, tf.float16, tf.bfloat16)
    ),
    *(row(UNSORTED, integers(6, high=5, dtype=dtype), PICKS, 5) for dtype in (tf.int8, tf.uint32, tf.int64)),
    row(UNSORTED, SPECIAL, [0, 0, 0, 1, 2, 2], 3, tolerance=0),
    row(UNSORTED, floats(0, 2), integers(0), 2),
    row(op("UnsortedSegmentSum"), floats(6, 20), PICKS, 4),
    row(op("UnsortedSegmentSum"), floats(3), 1, 2),
    fails(op("UnsortedSegmentSum"), floats(2), [0, 2], 2, message="out of range"),
    fails(op("UnsortedSegmentSum"), floats(2, 3), [0, 1, 1], 2),
    fails(op("UnsortedSegmentSum"), floats(2), [0, 0], -1),
    row(sparse(), floats(4, 3), PICKS, IDS),
    row(sparse(), floats(4, 3), integers(0), integers(0)),
    row(sparse("WithNumSegments"), floats(4, 3), PICKS, IDS, 7),
    *(row(sparse(suffix), floats(5, 3), PICKS, IDS, 6) for suffix in ("Grad", "GradV2")),
    fails(op("SparseSegmentSum"), floats(3, 3), PICKS, IDS),
    fails(op("SparseSegmentSumWithNumSegments"), floats(4, 3), PICKS, IDS, 4),
    fails(op("SparseSegmentMeanGrad"), floats(5, 3), PICKS, IDS, 3),
]
