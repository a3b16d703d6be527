import numpy as np
import tensorflow as tf
from edge_values import array, with_gradients
from harness import fails, floats, integers, op, row

ONES = [1, 1, 1, 1]
UNEVEN = [0, 0, 2, 1, 0, 3, 0, 0]
RANKED = {"needs": "unknown_dims"}


def conv(padding="SAME", strides=ONES, name="Conv2D", **attributes):
    return op(name, strides=strides, padding=padding, **attributes)


def pool(name, size, strides, padding, **attributes):
    return op(name, ksize=[1, *size, 1], strides=[1, *strides, 1], padding=padding, **attributes)


def one_infinity(*shape):
    values = np.ones(shape, np.float32)
    values.flat[values.size // 2] = np.inf
    return values


def second_order(function):
    """The gradient with respect to an incoming gradient."""

    def backwards(x, weight):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x, y * weight)

    return lambda x: with_gradients(lambda weight: backwards(x, weight))(tf.constant(2.0))


def normalised(name, **attributes):
    def call(x, scale, offset, mean, variance):
        with tf.GradientTape() as tape:
            tape.watch([x, scale, offset])
            y, *statistics = op(name, **attributes)(x, scale, offset, mean, variance)
        return (
            y,
            statistics[: 4 if attributes.get("is_training", True) else 2],
            tape.gradient(y, [x, scale, offset], tf.sin(x)),
        )

    call.__name__ = f"{name}({attributes})"
    return call


def per_channel(count):
    return [floats(count, low=0.5, seed=seed) for seed in range(4)]


def lstm_operands(cells):
    """What follows an input of shape [2, 3]."""
    states = [floats(2, cells, seed=seed) for seed in range(2)]
    return *states, floats(3 + cells, 4 * cells), *per_channel(cells)[:3], floats(4 * cells)


def with_ties(*shape):
    return integers(*shape, high=4).astype(np.float32)


ROWS = [
    *(
        row(with_gradients(function), floats(2, 7, 6, 3), floats(3, 2, 3, 4))
        for function in (
            conv(),
            conv("VALID", [1, 2, 3, 1]),
            conv("SAME", [1, 2, 2, 1]),
            conv("EXPLICIT", [1, 1, 2, 1], explicit_paddings=UNEVEN),
            conv("SAME", [1, 2, 2, 1], "DepthwiseConv2dNative"),
        )
    ),
    row(
        with_gradients(conv("VALID", name="DepthwiseConv2dNative")), floats(2, 5, 5, 11), floats(3, 3, 11, 1)
    ),
    *(
        row(
            with_gradients(conv(padding, [1, step, step, 1], "DepthwiseConv2dNative")),
            floats(2, 6, 43, 13),
            floats(2, 4, 13, multiplier),
        )
        for padding in ("SAME", "VALID")
        for step, multiplier in ((1, 1), (2, 1), (1, 2))
    ),
    row(with_gradients(conv()), floats(2, 1, 5, 3, dtype=tf.float64), floats(1, 1, 3, 2, dtype=tf.float64)),
    row(with_gradients(conv()), floats(3, 20, 20, 8), floats(3, 3, 8, 5)),
    # Channels in vectors of every width, and a filter's gradient in several parts.
    *(
        row(
            with_gradients(conv(name=name)),
            floats(3, 19, 21, 45) / 8,
            floats(3, 3, 45, outputs) / 8,
            tolerance=1e-3,
        )
        for name, outputs in (("Conv2D", 6), ("DepthwiseConv2dNative", 1))
    ),
    row(with_gradients(pool("MaxPool", (3, 3), (2, 1), "SAME")), with_ties(2, 5, 4, 45)),
    row(with_gradients(pool("MaxPool", (2, 2), (1, 1), "VALID")), floats(1, 3, 3, 23, dtype=tf.float64)),
    row(second_order(pool("MaxPool", (2, 2), (2, 1), "SAME")), with_ties(1, 4, 3, 45)),
    row(with_gradients(conv()), floats(0, 4, 4, 2), floats(3, 3, 2, 5)),
    *(
        row(function, floats(2, 9, width, 9), floats(3, 5, 9, outputs))
        for function, width, outputs in (
            (conv(), 64, 1),
            (conv("VALID"), 47, 8),
            (conv("SAME", [1, 2, 3, 1]), 101, 5),
            (conv("EXPLICIT", explicit_paddings=UNEVEN), 40, 3),
        )
    ),
    # Bands of lines, of whole images, of a sequence and of planes, the last of each shorter.
    *(
        row(with_gradients(function), floats(*images, 5) / 4, floats(*window, 5, 17) / 4, tolerance=1e-3)
        for function, images, window in (
            (conv(), (2, 37, 31), (3, 4)),
            (conv("VALID"), (1, 41, 33), (2, 3)),
            (conv("VALID", [1, 2, 2, 1]), (1, 71, 67), (3, 3)),
            (conv("EXPLICIT", explicit_paddings=UNEVEN), (13, 9, 9), (2, 2)),
            (conv(), (1, 1, 1101), (1, 5)),
            (conv("SAME", [1] * 5, "Conv3D"), (1, 7, 13, 13), (2, 3, 2)),
        )
    ),
    # Strides and dilations that skip most of the image.
    row(conv("SAME", [1, 20, 1, 1], dilations=[1, 1, 900, 1]), floats(1, 61, 9, 2), floats(2, 3, 2, 17)),
    row(conv("VALID", [1, 20, 30, 1]), floats(2, 61, 95, 2), floats(2, 2, 2, 17)),
    row(conv(), one_infinity(1, 9, 64, 9), floats(3, 5, 9, 2)),
    row(conv(), floats(1, 2, 2, 1), floats(5, 5, 1, 1)),
    row(conv(dilations=[1, 2, 3, 1]), floats(1, 7, 8, 2), floats(3, 3, 2, 2)),
    row(conv(), floats(2, 4, 4, 6), floats(2, 2, 3, 4)),
    row(conv(), floats(1, 4, 4, 2, dtype=tf.bfloat16), floats(2, 2, 2, 3, dtype=tf.bfloat16)),
    row(lambda x, w: tf.nn.conv1d(x, w, 2, "SAME"), floats(2, 9, 3), floats(3, 3, 2), **RANKED),
    row(
        conv(name="Conv2DBackpropInput", strides=[1, 2, 2, 1]), [6, 5], floats(3, 3, 2, 4), floats(2, 3, 3, 4)
    ),
    *(
        row(
            with_gradients(conv(padding, [1, 2, 1, 2, 1], "Conv3D")),
            floats(2, 4, 5, 5, 2),
            floats(2, 3, 2, 2, 3),
        )
        for padding in ("SAME", "VALID")
    ),
    fails(conv(), floats(1, 4, 4, 3), floats(2, 2, 2, 1), message="divisible"),
    fails(conv("VALID"), floats(1, 2, 2, 1), floats(5, 5, 1, 1), message="negative"),
    fails(conv(), floats(4, 4, 1), floats(2, 2, 1, 1)),
    fails(conv(name="Conv2DBackpropInput"), [1, 4, 4, 1], floats(2, 2, 1, 1), floats(1, 3, 3, 1)),
    # Pooling.
    *(
        row(with_gradients(pool(name, size, strides, padding)), with_ties(2, *extent, 3))
        for padding in ("SAME", "VALID")
        for names, size, strides, extent in (
            (("MaxPool", "AvgPool"), (3, 2), (2, 1), (6, 5)),
            (("MaxPool3D", "AvgPool3D"), (2, 3, 2), (1, 2, 2), (3, 4, 5)),
        )
        for name in names
    ),
    row(with_gradients(op("MaxPoolV2", padding="SAME")), with_ties(1, 4, 5, 2), [1, 2, 2, 1], [1, 2, 2, 1]),
    row(
        pool("MaxPool", (3, 2), (1, 1), "EXPLICIT", explicit_paddings=[0, 0, 2, 1, 0, 1, 0, 0]),
        floats(1, 4, 4, 2),
    ),
    row(
        pool("MaxPool", (1, 2), (1, 2), "VALID"),
        array([1, np.nan, np.nan, 1, -np.inf, -np.inf]).reshape(1, 1, 6, 1),
    ),
    row(pool("MaxPool", (2, 2), (2, 2), "SAME"), integers(1, 3, 3, 2, low=-99, dtype=tf.int8)),
    row(pool("AvgPool", (2, 2), (2, 2), "SAME"), floats(0, 3, 3, 2)),
    row(second_order(pool("MaxPool", (2, 2), (2, 1), "SAME")), with_ties(2, 4, 3, 2)),
    row(second_order(lambda x: op("MaxPoolV2", padding="VALID")(x, [1, 2, 2, 1], ONES)), floats(1, 3, 3, 2)),
    row(second_order(pool("MaxPool3D", (2, 2, 2), (1, 1, 1), "VALID")), floats(1, 3, 3, 3, 1)),
    row(op("MaxPoolV2", padding="VALID"), floats(2, 2, 3, 6), [1, 1, 1, 3], [1, 1, 1, 3]),
    row(op("MaxPool", ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="SAME"), floats(2, 2, 3, 6)),
    *(
        fails(op("MaxPoolV2", padding="VALID"), floats(2, 2, 3, 6), size, strides)
        for size, strides in (
            ([1, 1, 1, 3], ONES),
            ([1, 2, 1, 3], [1, 1, 1, 3]),
            ([1, 1, 1, 4], [1, 1, 1, 4]),
        )
    ),
    fails(pool("MaxPool", (5, 5), (1, 1), "VALID"), floats(1, 2, 2, 1)),
    # Batch normalisation.
    *(
        row(normalised(name, is_training=training), floats(2, 3, 4, 5), *per_channel(5), **RANKED)
        for name in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
        for training in (False, True)
    ),
    row(
        normalised("FusedBatchNormV3", data_format="NCHW", exponential_avg_factor=0.25),
        floats(2, 3, 4, 5),
        *per_channel(3),
        **RANKED,
    ),
    row(
        normalised("FusedBatchNormV3", data_format="NDHWC"), floats(2, 2, 3, 2, 3), *per_channel(3), **RANKED
    ),
    fails(op("FusedBatchNormV3"), floats(1, 2, 2, 3), *per_channel(2)),
    # Fused cells.
    row(op("LSTMBlockCell"), floats(2, 3), *lstm_operands(11)),
    row(op("LSTMBlockCell", use_peephole=True, cell_clip=0.5), floats(2, 3), *lstm_operands(11)),
    *(
        row(op(name), np.int64(4), floats(4, 2, 3), *lstm_operands(5))
        for name in ("BlockLSTM", "BlockLSTMV2")
    ),
    row(lambda *inputs: op("BlockLSTM")(*inputs).h, np.int64(2), floats(4, 2, 3), *lstm_operands(5)),
    fails(op("LSTMBlockCell"), floats(2, 4), *lstm_operands(5)),
    row(op("GRUBlockCell"), floats(2, 3), floats(2, 9), floats(12, 18), floats(12, 9), floats(18), floats(9)),
    # Resizing.
    *(
        row(with_gradients(op(name, **placing)), floats(2, 4, 7, 2), [9, 3])
        for name in ("ResizeBilinear", "ResizeNearestNeighbor")
        for placing in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ),
    row(op("ResizeBilinear"), integers(1, 2, 2, 1, dtype=tf.uint8), [3, 1]),
    row(op("ResizeBilinear"), np.array([[[[1], [np.inf]]]], np.float32), [1, 2]),
    row(op("ResizeBilinear", half_pixel_centers=True), floats(2, 31, 40, 3), [77, 23], tolerance=0),
    fails(op("ResizeBilinear"), floats(1, 2, 2, 1), [0, 2]),
    fails(op("ResizeNearestNeighbor"), floats(1, 0, 2, 1), [2, 2]),
]
