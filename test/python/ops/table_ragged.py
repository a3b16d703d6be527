"""Ragged and sparse tensors."""

import numpy as np
import tensorflow as tf
from harness import Many, fails, floats, op, row


def longs(values):
    return np.array(values, np.int64)


OUTER, INNER, VALUES = longs([0, 2, 2, 5]), longs([0, 1, 4, 4, 5, 7]), floats(7, 2)


def through_variants(splits, values, batched, own_rank, rearrange=tf.identity, outer_rank=None):
    encoded = rearrange(op("RaggedTensorToVariant", batched_input=batched)(splits, values))
    rank = own_rank + (int(batched) if outer_rank is None else outer_rank)
    decode = op(
        "RaggedTensorFromVariant", input_ragged_rank=own_rank, output_ragged_rank=rank, Tvalues=values.dtype
    )
    return decode(encoded)


def gradient_of_mapped_rows(values):
    with tf.GradientTape() as tape:
        tape.watch(values)
        rows = tf.RaggedTensor.from_row_splits(values, INNER, validate=False)
        squares = tf.map_fn(
            lambda x: x * x, rows, fn_output_signature=tf.RaggedTensorSpec([None], ragged_rank=0)
        )
        total = tf.reduce_sum(squares.flat_values)
    return tape.gradient(total, values)


def hide_shape(x):
    return tf.compat.v1.placeholder_with_default(x, None)


def doubled_variant(splits, values):
    def double(encoded):
        return tf.add_n([encoded, op("ZerosLike")(encoded), encoded])

    return through_variants(splits, values, False, 2, double)


def to_tensor(*kinds):
    return op("RaggedTensorToTensor", row_partition_types=kinds)


BY_SPLITS = to_tensor("ROW_SPLITS", "ROW_SPLITS")
RAGGED = [
    *(
        row(op("RaggedGather", OUTPUT_RAGGED_RANK=np.ndim(at) + 1), Many(OUTER, INNER), VALUES, at)
        for at in (2, [2, 1, 0, 2], [[0, 1], [2, 2]], np.zeros([0], np.int32))
    ),
    fails(op("RaggedGather", OUTPUT_RAGGED_RANK=1), Many(INNER), VALUES, [5]),
    fails(op("RaggedGather", OUTPUT_RAGGED_RANK=1), Many(longs([0, 9])), VALUES, [0]),
    row(op("RaggedRange"), [0, 5, 3], [3, 0, 3], 2),
    row(op("RaggedRange", Tsplits=tf.int32), 1.0, [2.0, -1.0], [0.3, -0.5], tolerance=0),
    row(op("RaggedRange"), 0, 3, 1),
    fails(op("RaggedRange"), 0, 3, 0),
    fails(op("RaggedRange"), [0, 1], [3], 1),
    row(lambda s, v: through_variants(s, v, False, 2), Many(OUTER, INNER), VALUES),
    row(
        lambda s, v: through_variants(s, v, True, 1, lambda x: tf.gather(x, [2, 0, 1])),
        Many(OUTER, INNER),
        VALUES,
    ),
    row(
        lambda s, v: through_variants(s, v, True, 0, lambda x: tf.gather(x, [[1, 2], [4, 0]]), 2),
        Many(INNER),
        VALUES,
    ),
    row(lambda s, v: through_variants(s, v, True, 0), Many(longs([0])), floats(0)),
    row(lambda s, v: through_variants(s, v, True, 0), Many(longs([0, 0, 2])), [b"a", b"b"]),
    row(lambda v: through_variants([], hide_shape(v), True, 0, hide_shape, 0), VALUES),
    fails(lambda s, v: through_variants(s, v, False, 1), Many(OUTER, INNER), VALUES),
    fails(lambda s, v: through_variants(s, v, True, 0), Many(longs([0, 2])), VALUES),
    row(doubled_variant, Many(OUTER, INNER), VALUES),
    row(gradient_of_mapped_rows, floats(7), needs="unknown_dims", graph=True),
    *(
        row(BY_SPLITS, longs(shape), VALUES, filler, Many(OUTER, INNER))
        for shape, filler in [
            ([-1] * 4, 9.0),
            ([-1, 2, 5, -1], floats(2)),
            ([4, -1, 1, 2], 0.0),
            ([1, 0, 1, 2], 0.0),
        ]
    ),
    row(to_tensor("FIRST_DIM_SIZE", "VALUE_ROWIDS"), [-1, -1], [b"a", b"b", b"c"], b"", Many(4, [0, 2, 2])),
    row(lambda x, splits: BY_SPLITS(-1, x, 0.0, splits), VALUES, Many(OUTER, INNER)),
    fails(BY_SPLITS, longs([-1] * 4), VALUES, floats(3), Many(OUTER, INNER)),
    row(op("RaggedTensorToSparse"), Many(OUTER, INNER), VALUES),
    fails(op("RaggedTensorToSparse"), Many(longs([0, 3])), VALUES),
]

SPARSE = longs([[0, 1], [0, 3], [2, 0], [3, 2]]), floats(4), longs([5, 4])
UNORDERED = SPARSE[0][::-1], *SPARSE[1:]


def deserialized(serializer, rearrange=tf.identity):
    def call(*parts):
        variants = op(serializer, out_type=tf.variant)(*parts)
        return op("DeserializeSparse", dtype=tf.float32)(rearrange(variants))

    return call


def mapped_over_rows(indices, values):
    return tf.map_fn(lambda x: x.with_values(2 * x.values), tf.SparseTensor(indices, values, SPARSE[2]))


SPARSES = [
    row(mapped_over_rows, *SPARSE[:2], needs="static", graph=True),
    row(op("SparseReorder"), *UNORDERED),
    *(row(op("SparseReshape"), SPARSE[0], SPARSE[2], longs(shape)) for shape in ([20], [2, -1, 2])),
    fails(op("SparseReshape"), SPARSE[0], SPARSE[2], longs([3, -1])),
    *(row(op("SparseSlice"), *SPARSE, longs(start), longs([3, 9])) for start in ([0, 1], [6, 0])),
    row(op("SparseSliceGrad"), floats(2), SPARSE[0], longs([0, 2]), longs([[0, 1], [3, 0]])),
    *(row(op("SparseFillEmptyRows"), *parts, 9.0) for parts in (SPARSE, UNORDERED)),
    fails(op("SparseFillEmptyRows"), *SPARSE[:2], longs([3, 4]), 9.0),
    row(op("SparseFillEmptyRowsGrad"), longs([3, 0]), floats(5)),
    fails(op("SparseFillEmptyRowsGrad"), longs([5]), floats(5)),
    row(deserialized("SerializeSparse"), *SPARSE),
    row(deserialized("SerializeManySparse"), *SPARSE),
    fails(deserialized("SerializeManySparse"), *UNORDERED),
    row(deserialized("SerializeManySparse", lambda x: tf.gather(x, [[3, 1], [0, 0]])), *SPARSE),
]

ROWS = RAGGED + SPARSES
