"""Connectionist temporal classification, and edit distances."""

import itertools

import numpy as np
import tensorflow as tf
from harness import fails, floats, integers, op, row


def sparse(sequences, dtype=np.int32):
    at = [[i, j] for i, sequence in enumerate(sequences) for j in range(len(sequence))]
    values = np.array([value for sequence in sequences for value in sequence], dtype)
    return np.array(at, np.int64).reshape(-1, 2), values, np.array([len(sequences), max(map(len, sequences))])


def loss(logits, labels, lengths, make=row, **attributes):
    # TensorFlow adds probabilities in single precision, whatever their type.
    return make(op("CTCLoss", **attributes), logits, *sparse(labels)[:2], lengths, tolerance=2e-5)


def beams(width, paths, merge=True):
    return op("CTCBeamSearchDecoder", beam_width=width, top_paths=paths, merge_repeated=merge)


LABELS = [[0, 1, 1, 3], [2], [3, 3, 3], [1, 0, 4, 4]]
GUESSES, TRUTHS = [[1, 2, 3], [], [5], [], [7, 7, 1, 2]], [[1, 3], [4, 4], [], [], [2, 7, 1], [9]]

ROWS = [
    *(
        loss(
            floats(9, 4, 5, dtype=dtype),
            LABELS,
            [9, 3, 6, 4],
            preprocess_collapse_repeated=collapse,
            ctc_merge_repeated=merge,
        )
        for collapse, merge in itertools.product((False, True), repeat=2)
        for dtype in (tf.float32, tf.float64)
    ),
    # No path spells the third, and the first has too few frames.
    loss(floats(9, 4, 5), LABELS, [2, 0, 4, 9], ignore_longer_outputs_than_inputs=True),
    loss(floats(40, 2, 30), integers(2, 11, high=29), [40, 31]),
    loss(floats(9, 4, 5), LABELS, [2, 9, 9, 9], fails),
    loss(floats(9, 4, 5), LABELS, [10, 9, 9, 9], fails),
    *(loss(floats(9, 2, 5), [[1], bad], [9, 9], fails) for bad in ([], [-1], [4, 1])),
    *(
        row(op("CTCGreedyDecoder", merge_repeated=merge, blank_index=blank), floats(20, 3, 4), [20, 0, 7])
        for merge, blank in ((False, -1), (True, -1), (True, 1))
    ),
    fails(op("CTCGreedyDecoder"), floats(2, 1, 4), [3]),
    fails(op("CTCGreedyDecoder", blank_index=4), floats(2, 1, 4), [2]),
    *(
        row(beams(width, paths, merge), floats(25, 3, 6, dtype=dtype), [25, 4, 13], tolerance=1e-5)
        for width, paths, merge, dtype in (
            (1, 1, True, tf.float32),
            (7, 3, False, tf.float32),
            (100, 20, True, tf.float64),
        )
    ),
    # Equal scores.
    *(row(beams(width, 3, False), np.zeros([6, 1, 4], np.float32), [6]) for width in (4, 30)),
    row(beams(3, 1), floats(2, 1, 4), [0]),
    fails(beams(3, 2), floats(2, 1, 4), [0]),
    fails(beams(2, 3), floats(2, 1, 4), [2]),
    *(
        row(op("EditDistance", normalize=normalize), *sparse(GUESSES, dtype), *sparse(TRUTHS, dtype))
        for normalize, dtype in ((True, np.int64), (False, np.float32), (False, bytes))
    ),
    row(
        op("EditDistance"), *(part for seed in (0, 1) for part in sparse(integers(9, 60, high=4, seed=seed)))
    ),
    fails(op("EditDistance"), *[np.array([[0]]), [1], np.array([1])] * 2),
]
