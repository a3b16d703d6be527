#!/usr/bin/env python3
"""Times unchanged programs with and without `tensorspool.enable()`, and prints a Markdown table.

Each side has a process of its own and an empty cache. A program is run for several rounds. The first round
includes tracing and compiling, and the quickest of the others is the steady time. Both sides must agree on
every round's result.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from report import table

Round = Callable[[], Any]


def numbers(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def fit_and_predict(keras: Any, inputs: np.ndarray, layers: Callable[[Any], list]) -> Round:
    keras.utils.set_random_seed(0)
    start = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
    model = keras.Sequential([start, *layers(keras.layers), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    targets = numbers(len(inputs))

    def one_round() -> float:
        model.fit(inputs, targets, batch_size=32, shuffle=False, verbose=0)
        return np.square(model.predict(inputs, batch_size=32, verbose=0)[:, 0] - targets).mean()

    return one_round


def keras_lstm() -> Round:
    """Keras 3, an LSTM: an epoch of `fit`, then `predict`"""
    import keras

    return fit_and_predict(keras, numbers(2048, 100, 8), lambda layers: [layers.LSTM(64)])


def keras_masked() -> Round:
    """Keras 3, a masked bidirectional LSTM and a GRU: the same"""
    import keras

    rng = np.random.default_rng(0)
    words = rng.integers(1, 500, (1024, 60)) * (np.arange(60) < rng.integers(20, 61, (1024, 1)))
    return fit_and_predict(
        keras,
        words.astype(np.int32),
        lambda layers: [
            layers.Embedding(500, 32, mask_zero=True),
            layers.Bidirectional(layers.LSTM(32, return_sequences=True)),
            layers.GRU(32),
        ],
    )


def legacy_keras_lstm() -> Round:
    """`tf_keras`, an LSTM: the same"""
    import tf_keras

    return fit_and_predict(tf_keras, numbers(2048, 100, 8), lambda layers: [layers.LSTM(64)])


def keras_convolutions() -> Round:
    """Keras 3, convolutions and no loop: the same"""
    import keras

    return fit_and_predict(
        keras,
        numbers(1024, 28, 28, 3),
        lambda layers: [
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPool2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.GlobalAveragePooling2D(),
        ],
    )


def state_space_fit() -> Round:
    """TensorFlow Probability: 10 steps of fitting a state-space model"""
    import tensorflow as tf
    from tensorflow_probability import distributions

    series, log_scales = np.cumsum(numbers(200, 1), 0), tf.Variable([0.0, -1.0, 0.0])

    @tf.function
    def descend() -> tf.Tensor:
        with tf.GradientTape() as tape:
            scales = tf.exp(log_scales)
            model = distributions.LinearGaussianStateSpaceModel(
                num_timesteps=len(series),
                transition_matrix=[[1.0, 1.0], [0.0, 1.0]],
                transition_noise=distributions.MultivariateNormalDiag(scale_diag=scales[:2]),
                observation_matrix=[[1.0, 0.0]],
                observation_noise=distributions.MultivariateNormalDiag(scale_diag=scales[2:]),
                initial_state_prior=distributions.MultivariateNormalDiag(scale_diag=[1.0, 1.0]),
            )
            loss = -model.log_prob(series) / len(series)
        log_scales.assign_sub(0.1 * tape.gradient(loss, log_scales))
        return loss

    return lambda: [float(descend()) for _ in range(10)][-1]


def dataset_smoothing() -> Round:
    """`tf.data`, with a `tf.scan` in a `map`"""
    import tensorflow as tf

    recordings = tf.data.Dataset.from_tensor_slices(numbers(128, 1000, 4))
    smoothed = recordings.map(lambda samples: tf.scan(lambda level, x: 0.9 * level + 0.1 * x, samples))
    return lambda: sum(np.square(batch).sum() for batch in smoothed.batch(16))


PROGRAMS = [
    keras_lstm,
    keras_masked,
    legacy_keras_lstm,
    keras_convolutions,
    state_space_fit,
    dataset_smoothing,
]


def measure(programs: list[Callable[[], Round]], rounds: int, enabled: bool) -> np.ndarray:
    """The seconds and the result, by program and round."""
    if enabled:
        import tensorspool

        tensorspool.enable()
    found = np.empty((len(programs), rounds, 2))
    for row, program in zip(found, programs, strict=True):
        one_round = program()
        for cell in row:
            start = time.perf_counter()
            result = float(one_round())
            cell[:] = time.perf_counter() - start, result
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="WORD", help="only programs whose name holds this")
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    programs = [program for program in PROGRAMS if options.k in program.__name__]
    if not programs or options.rounds < 2:
        parser.error("-k must match a program, and there must be two rounds or more")
    sides = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="", TENSORSPOOL_CACHE_DIR=cache)
        for enabled in False, True:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                sides.append(process.submit(measure, programs, options.rounds, enabled).result())
    np.testing.assert_allclose(sides[1][..., 1], sides[0][..., 1], rtol=1e-2)
    (first, steady), (our_first, ours) = ((side[:, 0, 0], side[:, 1:, 0].min(1)) for side in sides)
    gains = steady / ours
    print(
        f"With `enable()`, {len(programs)} unchanged programs run {gains.min():.1f} to {gains.max():.3g} "
        f"times as fast as without it, and {np.exp(np.log(gains).mean()):.1f} times as a geometric mean.\n"
    )
    heading = ["Seconds for a round", "TensorFlow", "With `enable()`", "Speed-up", "First round: speed-up"]
    rows = [
        [str(program.__doc__), f"{plain:.3g}", f"{fast:.3g}", f"{plain / fast:.1f}", f"{start:.1f}"]
        for program, plain, fast, start in zip(programs, steady, ours, first / our_first, strict=True)
    ]
    print(table(heading, rows))


if __name__ == "__main__":
    main()
