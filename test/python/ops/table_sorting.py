import numpy as np
import tensorflow as tf
from edge_values import array, each_op, edges
from harness import fails, floats, integers, op, row

BOUNDS = each_op("LowerBound", "UpperBound")
CORNERS = floats(30, 2, low=0, high=4)
BOXES = np.concatenate([CORNERS, CORNERS + floats(30, 2, low=-3, high=3)], axis=1)
SCORES = integers(30, high=20).astype(np.float32) / 20
NO_WEIGHTS = floats(0)

ROWS = [
    *(row(op("TopKV2"), integers(3, 90, high=30).astype(np.float32), k) for k in (0, 1, 5, 40, 90)),
    *(row(op("TopKV2"), edges(dtype), 5) for dtype in (tf.int8, tf.int32, tf.int64, tf.uint64)),
    *(row(op("TopKV2"), edges(dtype)[1:], 11) for dtype in (tf.float64, tf.float16)),
    *(
        row(op("TopKV2"), values, k)
        for values in (
            floats(2, 5000),
            integers(700, low=-9, high=9),
            np.append(1 + floats(900, dtype=tf.float64) * 1e-12, -np.inf),
        )
        for k in (120, values.shape[-1])
    ),
    row(op("TopKV2", index_type=tf.int64), floats(0, 4), 2),
    row(op("TopKV2"), [np.nan, 1.0, np.nan, 3.0], 1),
    row(
        lambda x: (tf.sort(x, axis=0), tf.argsort(x, stable=True)),
        integers(5, 7, low=-4, high=4),
        needs="unknown_dims",
    ),
    fails(op("TopKV2"), floats(2), 3, message="at least k columns"),
    fails(op("TopKV2"), floats(2), -1),
    *(row(op("NthElement", reverse=reverse), floats(2, 50), 3) for reverse in (False, True)),
    fails(op("NthElement"), floats(3), 3),
    row(op("InTopKV2"), array([[1, 2, 2], [1, 2, 3], [1, np.nan, 0], [1, 2, 3]]), [1, 0, 0, 3], 1),
    row(op("InTopK", k=2), floats(6, 4), integers(6, high=4)),
    row(BOUNDS, array([[1, 2, 2, 3], [0, 0, 0, 0]]), array([[2, np.nan, 9], [-1, 0, np.inf]])),
    row(BOUNDS, integers(2, 0), integers(2, 3)),
    row(op("UpperBound", out_type=tf.int64), [[1, 5, 9]], [[5, 0]]),
    fails(op("LowerBound"), floats(2, 3), floats(1, 3)),
    *(row(op("Bucketize", boundaries=[-1, 0, 1.5]), edges(dtype)) for dtype in (tf.float32, tf.int32)),
    *(
        row(each_op("Unique", "UniqueWithCounts"), values)
        for values in (
            integers(20, high=6),
            floats(0),
            ["a", "", "b", "a", ""],
            [np.nan, 0.0, np.nan, -0.0, 1.0],
        )
    ),
    *(row(each_op("UniqueV2", "UniqueWithCountsV2"), integers(2, 9, high=2), [axis]) for axis in (0, -1)),
    fails(op("Unique"), integers(2, 2)),
    *(
        row(each_op("Bincount", "DenseBincount"), integers(20, high=8), 6, weights)
        for weights in (NO_WEIGHTS, floats(20))
    ),
    *(
        row(op("DenseBincount", binary_output=binary), integers(3, 9, high=5), 4, integers(0))
        for binary in (False, True)
    ),
    fails(op("Bincount"), [1, -1], 3, NO_WEIGHTS),
    fails(op("DenseBincount"), [1, 1], 3, floats(3)),
    row(op("HistogramFixedWidth"), floats(5, 9), [-1.0, 1.5], 4),
    row(op("HistogramFixedWidth"), integers(30), [10, 80], 7),
    fails(op("HistogramFixedWidth"), floats(3), [1.0, 1.0], 4),
    row(op("NonMaxSuppression", iou_threshold=0.2), BOXES, SCORES, 8),
    row(op("NonMaxSuppressionV2"), BOXES, SCORES, 30, 0.0),
    row(op("NonMaxSuppressionV3"), BOXES, SCORES, 30, 0.1, 0.3),
    row(op("NonMaxSuppressionV3"), floats(0, 4), floats(0), 3, 0.5, 0.0),
    row(op("NonMaxSuppressionV4", pad_to_max_output_size=True), BOXES, SCORES, 30, 0.1, 0.3),
    *(row(op("NonMaxSuppressionV5"), BOXES, SCORES, 20, 0.1, 0.3, sigma) for sigma in (0.0, 0.05)),
    row(op("NonMaxSuppressionWithOverlaps"), floats(30, 30, low=0, high=1), SCORES, 30, 0.8, 0.1),
    fails(op("NonMaxSuppressionV3"), BOXES, SCORES, 3, 1.5, 0.0),
    fails(op("NonMaxSuppressionV3"), BOXES, SCORES[1:], 3, 0.5, 0.0),
]
