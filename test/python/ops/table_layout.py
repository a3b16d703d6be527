"""Shapes, joins, slices, permutations, padding, filling and diagonals."""

import numpy as np
import tensorflow as tf
from harness import Many, fails, floats, integers, of_each_size, op, row


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def strided(**masks):
    return op("StridedSlice", **masks)


CUBE = floats(3, 4, 5)
NONE = ints()

SHAPES = [
    *(row(op(name), x) for name in ("Shape", "Size", "Rank") for x in (CUBE, floats(), floats(2, 0))),
    row(op("Shape", out_type=tf.int64), CUBE),
    row(op("Size", out_type=tf.int64), CUBE),
    row(op("ShapeN"), Many(CUBE, floats(), floats(7))),
    *(row(op("Reshape"), CUBE, shape) for shape in ([60], [-1, 6], [2, -1, 1], ints(5, 12, dtype=np.int64))),
    row(op("Reshape"), floats(1, 1), NONE),
    row(op("Reshape"), floats(0, 6), [-1, 3]),
    row(op("Reshape"), floats(0, 6), [0, -1, 3]),
    row(op("Reshape"), [b"a", b"bc"], [2, 1]),
    *(fails(op("Reshape"), CUBE, shape) for shape in ([7], [-1, 7], [-1, -1], [-2, 30], [0, -1], [[60]])),
    *(row(op("ExpandDims"), CUBE, axis) for axis in (0, 2, 3, -1, -4, [1])),
    *(fails(op("ExpandDims"), CUBE, axis) for axis in (4, -5, [0, 1])),
    *(row(op("Squeeze", axis=axes), floats(1, 3, 1)) for axes in ([], [0], [-1], [0, 2])),
    *(fails(op("Squeeze", axis=axes), floats(1, 3, 1)) for axes in ([1], [3])),
    row(op("EnsureShape", shape=[3, None, 5]), CUBE),
    fails(op("EnsureShape", shape=[None, 5, 5]), CUBE),
    row(op("DeepCopy"), CUBE),
    *(row(op("Bitcast", type=dtype), floats(3, 2)) for dtype in (tf.int32, tf.uint8, tf.int64)),
    row(lambda x: tf.bitcast(x[1:513], tf.int32), integers(514, 4, dtype=np.uint8)),
    *(
        row(op("Bitcast", type=to), np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype))
        for dtype, to in [(np.int64, tf.uint64), (np.uint32, tf.int32), (np.int8, tf.uint8)]
    ),
    fails(op("Bitcast", type=tf.int64), floats(3)),
    *(
        row(op(name), ints(*x), ints(*y))
        for name in ("BroadcastArgs", "BroadcastGradientArgs")
        for x, y in [((2, 1, 3), (4, 1)), ((), (2, 3)), ((1, 2), (1, 2)), ((1, 1), (1,)), ((0, 1), (1, 3))]
    ),
    fails(op("BroadcastArgs"), [2, 3], [4]),
    fails(op("BroadcastGradientArgs"), [2, 3], [4]),
    row(op("ConcatOffset"), -1, Many([2, 3], [2, 0], [2, 5])),
    fails(op("ConcatOffset"), 0, Many([2, 3], [2, 4])),
]

JOINS = [
    *(row(op("Pack", axis=axis), Many(floats(2, 3), floats(2, 3, seed=1))) for axis in (0, 1, 2, -1, -3)),
    *(row(op("Pack", axis=1), Many(x, x[::-1], x)) for x in of_each_size(3)),
    row(op("Pack"), Many(1, 2, 3)),
    row(op("Pack", axis=1), Many(CUBE)),
    row(op("Pack", axis=1), Many(floats(0, 2), floats(0, 2))),
    fails(op("Pack"), Many(floats(2), floats(3))),
    fails(op("Pack", axis=2), Many(floats(2), floats(2))),
    *(row(op("ConcatV2"), Many(CUBE, -CUBE), axis) for axis in (0, 1, -1)),
    *(row(op("ConcatV2"), Many(x, x[:, :0], x[:, :1]), 1) for x in of_each_size(2, 3)),
    row(op("ConcatV2"), Many(floats(0, 2), floats(0, 3)), np.int64(1)),
    row(op("Concat"), 1, Many(floats(2, 1), floats(2, 4))),
    fails(op("ConcatV2"), Many(floats(2, 3), floats(3, 3)), 1),
    fails(op("ConcatV2"), Many(floats(2, 3), floats(3)), 0),
    fails(op("ConcatV2"), Many(floats(2), floats(3)), 1),
    fails(op("ConcatV2"), Many(floats(), floats()), 0),
    *(row(op("Unpack", num=CUBE.shape[axis], axis=axis), CUBE) for axis in (0, 1, -1)),
    *(row(op("Unpack", num=2), x) for x in of_each_size(2)),
    row(op("Unpack", num=2), floats(2, 300)),
    row(op("Unpack", num=2, axis=1), floats(0, 2)),
    fails(op("Unpack", num=2), CUBE),
    fails(op("Unpack", num=1), floats()),
    *(row(op("Split", num_split=count), axis, CUBE) for axis, count in [(0, 3), (1, 2), (-1, 5), (2, 1)]),
    row(op("Split", num_split=2), 0, floats(0, 3)),
    fails(op("Split", num_split=2), 0, CUBE),
    fails(op("Split", num_split=2), 3, CUBE),
    *(row(op("SplitV", num_split=3), CUBE, sizes, -1) for sizes in ([1, 0, 4], [2, -1, 1], [5, 0, -1])),
    *(
        fails(op("SplitV", num_split=2), CUBE, sizes, 1)
        for sizes in ([1, 1], [-1, -1], [5, -1], [-2, 6], [4])
    ),
]

INDEXINGS = [
    np.s_[1],
    np.s_[-1, -2, -3],
    np.s_[1:],
    np.s_[:, 1:3],
    np.s_[::-1],
    np.s_[::2, ::-3, 1::2],
    np.s_[..., 0],
    np.s_[0, ..., None, 2:],
    np.s_[None, :, None, 2],
    np.s_[5:9, -9:2],
    np.s_[2:0, :, 9:-9:-1],
    np.s_[:, 3:0:-2, -1:-1],
    np.s_[1, 2, 3, ...],
]


def gradient_of_slice(x, index):
    with tf.GradientTape() as tape:
        tape.watch(x)
        part = x[index]
    return tape.gradient(part, x, part)


SLICES = [
    *(row(op("Slice"), CUBE, *spec) for spec in [([1, 0, 0], [2, 4, 5]), ([0, 1, 2], [-1, 2, -1])]),
    *(row(op("Slice"), x, [1, 1], [2, 2]) for x in of_each_size(3, 4)),
    row(op("Slice"), CUBE, [3, 0, 0], [0, 1, -1]),
    row(op("Slice"), floats(), NONE, NONE),
    *(
        fails(op("Slice"), floats(4), *spec)
        for spec in [([-1], [1]), ([2], [3]), ([5], [-1]), ([0, 0], [1, 1])]
    ),
    *(row(lambda x, index=index: x[index], CUBE) for index in INDEXINGS),
    *(row(lambda x, index=index: gradient_of_slice(x, index), CUBE) for index in INDEXINGS),
    *(row(lambda x: x[::-1, 1], x) for x in of_each_size(3, 2)),
    *(row(lambda x, i: x[i], CUBE, i) for i in (0, 2, -3)),
    *(row(lambda x, i, j, k: x[i:j:k], floats(7), *spec) for spec in [(1, 6, 2), (-1, -9, -3), (4, 2, 1)]),
    row(strided(), floats(7), *(ints(value, dtype=np.int64) for value in (6, -(2**62), -(2**62)))),
    row(lambda x: x[1:3], floats(4, 200)),
    row(lambda x: x[None, ...], floats()),
    row(lambda x: x[::-1], floats(0, 2)),
    *(fails(lambda x, i: x[i], CUBE, i, message="out of bounds") for i in (3, -4)),
    fails(lambda x: x[0], floats(0)),
    fails(lambda x: x[0, 0], floats(3)),
    fails(strided(), CUBE, [0], [1], [0]),
    fails(strided(), CUBE, [0], [1, 1], [1]),
    fails(strided(ellipsis_mask=3), CUBE, [0, 0], [1, 1], [1, 1]),
    fails(op("StridedSliceGrad"), [4], [0], [2], [1], floats(3)),
    *(
        row(op("TensorStridedSliceUpdate", shrink_axis_mask=1), CUBE, [1, 3], [2, 0], [1, -2], value)
        for value in (floats(2, 5), floats(5), floats(), floats(2, 1))
    ),
    fails(op("TensorStridedSliceUpdate"), floats(4), [0], [2], [1], floats(3)),
]

PERMUTATIONS = [
    *(row(op("Transpose"), CUBE, order) for order in ([0, 1, 2], [1, 0, 2], [2, 1, 0], [0, 2, 1], [1, 2, 0])),
    *(row(op("Transpose"), x, [1, 0]) for x in of_each_size(19, 35)),
    *(
        row(op("Transpose"), floats(*shape, dtype=d), [0, 2, 1])
        for shape in ((1, 301, 290), (70, 33, 41))
        for d in (tf.float32, tf.float64)
    ),
    row(op("Transpose"), floats(2, 3, 1, 2, 3, 2), ints(5, 2, 0, 4, 1, 3, dtype=np.int64)),
    row(op("Transpose"), floats(0, 3), [1, 0]),
    row(op("Transpose"), floats(), NONE),
    row(op("Transpose"), CUBE, [-1, 0, 1]),
    *(fails(op("Transpose"), CUBE, order) for order in ([0, 1], [0, 1, 1], [0, 1, 3])),
    *(row(op("ConjugateTranspose"), floats(2, 3, dtype=d), [1, 0]) for d in (tf.complex64, tf.complex128)),
    row(lambda x: (op("ConjugateTranspose")(x, [0]), x), floats(3, dtype=tf.complex64)),
    row(op("InvertPermutation"), [2, 0, 3, 1]),
    *(fails(op("InvertPermutation"), order) for order in ([0, 0], [0, 2], [-1, 0])),
    *(row(op("Tile"), floats(2, 1, 3), times) for times in ([1, 1, 1], [2, 3, 1], [1, 2, 2], [2, 0, 1])),
    *(row(op("Tile"), x, [2, 3]) for x in of_each_size(2, 1)),
    *(fails(op("Tile"), floats(2), times) for times in ([-1], [1, 1])),
    *(row(op("BroadcastTo"), floats(3, 1), shape) for shape in ([3, 1], [3, 4], [2, 3, 2], [3, 0])),
    *(row(op("BroadcastTo"), x, [2, 3]) for x in of_each_size()),
    *(fails(op("BroadcastTo"), floats(3, 1), shape) for shape in ([3], [2, 2], [3, -1])),
    *(row(op("ReverseV2"), CUBE, axes) for axes in (NONE, [0], [-1], [2, 0], [0, 1, 2])),
    *(fails(op("ReverseV2"), CUBE, axes) for axes in ([3], [0, -3])),
    row(op("ReverseV2"), floats(0, 2), [0]),
    row(op("Reverse"), CUBE, [True, False, True]),
    row(op("ReverseSequence", seq_dim=1), CUBE, [4, 0, 2]),
    row(op("ReverseSequence", seq_dim=0, batch_dim=2), CUBE, ints(3, 1, 2, 0, 3, dtype=np.int64)),
    *(fails(op("ReverseSequence", seq_dim=1), CUBE, lengths) for lengths in ([5, 0, 0], [-1, 0, 0], [1])),
    *(row(op("Roll"), CUBE, *spec) for spec in [(1, 0), (-7, -1), ([1, 2, 3], [1, 2, 1]), (3, 0)]),
    row(op("Roll"), floats(0, 2), [1, 1], [0, 1]),
    fails(op("Roll"), CUBE, 1, 3),
]


def in_blocks(name, block):
    return lambda x, margins: op(name)(x, block, margins)


IMAGES = floats(2, 4, 6, 3)
PADDING = [
    *(row(op("Pad"), x, [[1, 0], [2, 1]]) for x in of_each_size(2, 3)),
    row(op("Pad"), floats(0, 2), [[1, 1], [0, 0]]),
    row(op("Pad"), floats(2), [[0, 0]]),
    row(op("PadV2"), CUBE, np.array([[0, 0], [1, 2], [0, 1]], np.int64), 7.0),
    *(fails(op("Pad"), floats(2), margins) for margins in ([[-1, 0]], [[0, 0], [0, 0]], [1, 1])),
    *(
        row(op(name, mode=mode), x, [[2, 0], [1, 3], [0, 2]])
        for name, x in [("MirrorPad", CUBE), ("MirrorPadGrad", floats(5, 8, 7))]
        for mode in ("REFLECT", "SYMMETRIC")
    ),
    row(op("MirrorPad", mode="SYMMETRIC"), floats(2), [[2, 2]]),
    fails(op("MirrorPad", mode="REFLECT"), floats(2), [[2, 0]]),
    row(in_blocks("SpaceToBatchND", [2, 4]), IMAGES, [[1, 1], [0, 2]]),
    row(in_blocks("SpaceToBatchND", [2]), IMAGES, [[0, 0]]),
    fails(in_blocks("SpaceToBatchND", [3]), IMAGES, [[0, 0]]),
    fails(in_blocks("SpaceToBatchND", [0]), IMAGES, [[0, 0]]),
    row(in_blocks("BatchToSpaceND", [2, 3]), floats(12, 2, 3, 2), [[1, 0], [2, 1]]),
    fails(in_blocks("BatchToSpaceND", [3]), IMAGES, [[0, 0]]),
    fails(in_blocks("BatchToSpaceND", [2]), IMAGES, [[5, 5]]),
    row(op("SpaceToBatch", block_size=2), IMAGES, [[0, 2], [1, 1]]),
    row(op("BatchToSpace", block_size=2), floats(8, 2, 3, 1), [[0, 1], [1, 1]]),
    row(op("SpaceToDepth", block_size=2), IMAGES),
    row(op("DepthToSpace", block_size=2), floats(2, 2, 3, 8)),
    fails(op("SpaceToDepth", block_size=4), IMAGES),
    fails(op("DepthToSpace", block_size=2), IMAGES),
]

FILLING = [
    *(row(op("Fill"), [2, 3], x) for x in of_each_size()),
    *(row(op("Fill"), shape, True) for shape in (NONE, [0, 2], ints(3, dtype=np.int64))),
    fails(op("Fill"), [2, -1], 1.0),
    fails(op("Fill"), [2], [1.0, 2.0]),
    row(op("Empty", dtype=tf.float32, init=True), [2, 3]),
    *(row(op("ZerosLike"), x) for x in [*of_each_size(2, 3), floats(0), [True]]),
    *(row(op("OnesLike"), x) for x in [*of_each_size(2, 3)[:-1], floats(0), [False]]),
    *(row(op("Range"), *spec) for spec in [(0, 5, 1), (3, 3, 1), (9, -2, -4), (-(2**30), 2**30 - 1, 2**29)]),
    row(op("Range"), np.int64(2**40), np.int64(2**41), np.int64(2**38)),
    *(row(op("Range"), *map(d, (0.3, 40.0, 0.1)), tolerance=0) for d in (np.float32, np.float64)),
    *(fails(op("Range"), *spec) for spec in [(0, 5, 0), (5, 0, 1), (0, 5, -1), (0.0, np.inf, 1.0)]),
    *(row(op("LinSpace"), 0.5, -3.0, count) for count in (1, 2, 9)),
    fails(op("LinSpace"), 0.0, 1.0, 0),
    *(row(op("OneHot", axis=axis), [[0, 2, -1], [3, 1, 1]], 3, 5.0, -1.0) for axis in (-1, 0, 1)),
    row(op("OneHot"), np.uint8(200), 201, True, False),
    row(op("OneHot"), ints(1, dtype=np.int64), 2, b"on", b"off"),
    row(op("OneHot"), NONE, 2, 1, 0),
    row(op("OneHot"), [0], 0, 1, 0),
    fails(op("OneHot"), [0], -1, 1, 0),
    *(row(op("AddN"), Many(x, x[::-1], x)) for x in of_each_size(5)[:-1]),
    row(lambda x: tf.add_n([x, x, x]), CUBE),
    row(lambda x: (lambda y: tf.add_n([y, x, y]))(-x), CUBE),
    row(op("AddN"), Many(floats(0))),
    fails(op("AddN"), Many(floats(2), floats(1))),
]

ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
DIAGONALS = [
    *(row(op("Diag"), x) for x in (floats(3), floats(2, 2), floats(0))),
    *(row(op("DiagPart"), x) for x in (floats(3, 3), floats(2, 3, 2, 3))),
    fails(op("Diag"), floats()),
    fails(op("DiagPart"), floats(2, 3)),
    row(op("MatrixDiag"), floats(2, 3)),
    row(op("MatrixDiagPart"), CUBE),
    row(op("MatrixSetDiag"), CUBE, floats(3, 4)),
    row(lambda x, y: op("MatrixSetDiagV3")(x, y, 1), CUBE, floats(3, 4)),
    row(op("MatrixDiagV2"), floats(2, 3), [0, 1], -1, -1, 9.0),
    row(op("MatrixDiagPartV2"), CUBE, [-1, 2], 9.0),
    row(op("MatrixSetDiagV2"), CUBE, floats(3, 2, 4), [-1, 0], needs="static"),
    *(row(op("MatrixDiagV3", align=a), floats(2, 4, 3), [-2, 1], -1, -1, 9.0) for a in ALIGNMENTS),
    *(row(op("MatrixDiagPartV3", align=a), CUBE, [-2, 3], 9.0) for a in ALIGNMENTS),
    *(
        row(op("MatrixSetDiagV3", align=a), CUBE, floats(3, 6, 4), [-2, 3], needs="static")
        for a in ALIGNMENTS
    ),
    *(row(op("MatrixDiagV3"), floats(3), *spec, 0.0) for spec in [(0, -1, -1), (2, -1, -1), (-1, 6, -1)]),
    *(row(op("MatrixDiagPartV3"), x, k, 0.0) for x, k in [(CUBE, 4), (CUBE, -3), (floats(2, 0, 3), 0)]),
    *(fails(op("MatrixDiagV3"), floats(3), *spec, 0.0) for spec in [(0, 2, -1), (0, 4, 4), ([1, 0], -1, -1)]),
    fails(op("MatrixDiagPartV3"), CUBE, 5, 0.0),
    fails(op("MatrixDiagPartV3"), floats(3), 0, 0.0),
    fails(op("MatrixSetDiagV3"), CUBE, floats(3, 5), 0),
    *(row(op("MatrixBandPart"), CUBE, *band) for band in [(0, 0), (-1, 0), (1, -1), (2, 1), (-1, -1)]),
    row(op("MatrixBandPart"), floats(6, 2), 1, 0),
    fails(op("MatrixBandPart"), CUBE, 5, 0),
]

ROWS = SHAPES + JOINS + SLICES + PERMUTATIONS + PADDING + FILLING + DIAGONALS
