"""Random ops, which give TensorFlow's own samples."""

import numpy as np
import tensorflow as tf
from harness import Variable, fails, floats, of_each_size, op, row

SEED = [7, -3]
KEY = np.array([2**63 + 5], np.uint64)
COUNTER = np.array([11, 3], np.uint64)
# The counter carries into its second and third words within a few blocks.
CARRYING = np.array([2**64 - 20, 3], np.uint64)
FLOATS = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
LOGITS = np.array([[0.5, -np.inf, 2.0, 1.0], [30.0, 31.0, 29.0, 0.0]], np.float32)
ALPHAS = np.array([0.2, 1.0, 2.5, 90.0])
TRIALS = np.array([[0.0], [7.0], [50.0], [3000.0]])
CHANCES = np.array([0.0, 0.02, 0.2, 0.5, 0.8, 0.99, 1.0, np.nan])
# Wide, narrow, a tail, a mirrored tail, and narrow within a tail.
BOUNDS = np.array([-3, -0.2, 2.5, -np.inf, 4.0]), np.array([np.inf, 0.6, 9, -1, 4.2])
RATES = np.array([0.0, 0.7, 9.0, 10.0, 400.0])


def exact(function, *inputs, **options):
    return row(function, *inputs, tolerance=0, **options)


def seeded(name, *inputs, tolerance=0, **attributes):
    """Three runs of one op, whose generator must move on as TensorFlow's does."""

    def call(*inputs):
        def draw(_):
            return op(name, seed=5, seed2=9, **attributes)(*inputs)

        first = op(name, seed=1, seed2=2, **attributes)(*inputs)
        return first, tf.map_fn(draw, tf.range(3), fn_output_signature=first.dtype, parallel_iterations=1)

    call.__name__ = name
    return row(call, *inputs, tolerance=tolerance, graph=True)


def tolerance_of(name, dtype=tf.float32):
    """Float32 normal samples are computed with vectors, and so round differently."""
    return 2.5e-7 if name in ("RandomNormal", "RandomStandardNormal") and dtype == tf.float32 else 0


DISTRIBUTIONS = ("RandomUniform", "RandomNormal", "TruncatedNormal")
STATELESS = [
    *(
        row(op(f"Stateless{name}", dtype=d), [3, 111], SEED, tolerance=tolerance_of(name, d))
        for name in DISTRIBUTIONS
        for d in FLOATS
    ),
    *(
        row(op(f"Stateless{name}V2"), [301], KEY, at, 1, tolerance=tolerance_of(name))
        for name in DISTRIBUTIONS
        for at in (COUNTER, CARRYING)
    ),
    *(row(op(f"Stateless{name}"), [150_001], SEED, tolerance=tolerance_of(name)) for name in DISTRIBUTIONS),
    *(row(tf.random.stateless_normal, np.array(shape, np.int32), SEED) for shape in ([], [0, 2], [1])),
    # TensorFlow shares large batches between threads, each with its own part of the generator.
    *(
        exact(op("StatelessMultinomial"), floats(rows, classes, low=-9), count, SEED)
        for rows, classes, count in [
            (4, 1000, 1),
            (5, 1000, 1),
            (9, 800, 2),
            (33, 300, 6),
            (1000, 4, 1),
            (3, 9, 900),
        ]
    ),
    exact(op("StatelessMultinomial"), [[np.nan, 1, np.inf, -800, 0], [-np.inf] * 5], 20, SEED),
    exact(op("StatelessRandomUniform"), np.array([5], np.int64), np.array([2**40, -1], np.int64)),
    *(
        exact(op("StatelessRandomUniformInt"), [77], SEED, d(low), d(high))
        for d, low, high in [
            (np.int32, -5, 9),
            (np.int32, -(2**31), 2**31 - 1),
            (np.int64, -(2**62), 2**62 + 9),
        ]
    ),
    exact(op("StatelessRandomUniformIntV2"), [9], KEY, COUNTER, 3, 0, 10),
    *(exact(op("StatelessRandomUniformFullInt", dtype=d), [41], SEED) for d in (tf.int32, tf.int64)),
    *(
        exact(op("StatelessRandomUniformFullIntV2", dtype=d), [41], KEY, COUNTER, 1)
        for d in (tf.uint32, tf.uint64)
    ),
    exact(op("StatelessRandomGetKeyCounter"), SEED),
    exact(op("StatelessRandomGetKeyCounterAlg"), SEED),
    exact(op("StatelessRandomGetAlg")),
    exact(lambda seed: tf.random.split(tf.random.fold_in(seed, 4), 3), SEED, needs="static"),
    *(exact(op("StatelessMultinomial", output_dtype=d), LOGITS, 7, SEED) for d in (tf.int32, tf.int64)),
    *(exact(op("StatelessShuffle"), x, KEY, COUNTER, 1) for x in [*of_each_size(9), floats(6, 2), floats()]),
    *(row(op("StatelessRandomGammaV2"), [25, 4], SEED, ALPHAS.astype(d)) for d in (np.float32, np.float64)),
    row(op("StatelessRandomGammaV3"), [25, 4], KEY, COUNTER, 1, ALPHAS),
    *(
        exact(op("StatelessRandomPoisson", dtype=result), [25, 5], SEED, RATES.astype(d))
        for d in (np.float32, np.float64, np.int32)
        for result in (tf.float32, tf.int32)
    ),
    *(
        exact(
            op("StatelessRandomBinomial", dtype=tf.float64),
            [60, 4, 8],
            SEED,
            TRIALS.astype(d),
            CHANCES.astype(d),
        )
        for d in (np.float16, np.float32, np.float64)
    ),
    exact(op("StatelessRandomBinomial", dtype=tf.int32), [5], SEED, 30.0, 0.4),
    fails(op("StatelessRandomBinomial"), [8, 4], SEED, TRIALS, CHANCES),
    *(
        exact(op("StatelessParameterizedTruncatedNormal"), [count, 5], SEED, d(0.25), d(1.5), *map(d, BOUNDS))
        for d in (np.float32, np.float64)
        for count in (0, 7, 170, 230, 3001)
    ),
    fails(
        op("StatelessParameterizedTruncatedNormal"),
        [2],
        SEED,
        0.0,
        1.0,
        2.0,
        1.0,
        message="Invalid parameters",
    ),
    fails(op("StatelessRandomUniform"), [2], [1, 2, 3]),
    *(fails(op("StatelessRandomUniform"), shape, SEED) for shape in ([-1], 3)),
    fails(op("StatelessRandomUniformV2"), [2], KEY, COUNTER, 9),
    fails(op("StatelessRandomUniformInt"), [2], SEED, 3, 3),
    fails(op("StatelessMultinomial"), LOGITS, -1, SEED),
    fails(op("StatelessMultinomial"), floats(2, 0), 1, SEED),
    fails(op("StatelessRandomGammaV2"), [3], SEED, ALPHAS),
]

STATEFUL = [
    *(
        seeded(name, [5], dtype=d, tolerance=tolerance_of(name, d))
        for name in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")
        for d in (tf.float32, tf.float64)
    ),
    seeded("RandomUniformInt", [5], -4, 40),
    seeded("Multinomial", LOGITS, 5),
    seeded("RandomShuffle", floats(10)),
    seeded("RandomGamma", [6], ALPHAS, tolerance=None),
    seeded("RandomPoissonV2", [6], RATES),
    *(
        seeded("ParameterizedTruncatedNormal", [5, count], np.float64(0), np.float64(2), *BOUNDS)
        for count in (3, 700)
    ),
    *(seeded("ParameterizedTruncatedNormal", [count], 1.0, 2.0, -1.0, 1.5) for count in (130, 9000)),
    exact(
        lambda state, *rest: op("StatefulRandomBinomial", dtype=tf.float32)(state.handle, *rest),
        Variable(np.array([3, 4, 5])),
        np.int64(1),
        [9, 4, 8],
        TRIALS,
        CHANCES,
    ),
    fails(op("RandomUniformInt"), [2], 3, 3),
]

ROWS = STATELESS + STATEFUL
