"""TensorFlow does not check a `set_shape`, and goes on with the real shape. So does compiled code."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import check_program

pytestmark = pytest.mark.filterwarnings("ignore:tensorspool leaves these ops")

#: Each gives a row for each of the batch's.
SOURCES = {
    "argument": lambda batch: batch,
    "callback": lambda batch: tf.numpy_function(np.abs, [batch], tf.float32),
    "where": lambda batch: tf.cast(tf.where(batch[:, :1] > 0), tf.float32),
    "kernel": lambda batch: tf.signal.fft(tf.cast(batch, tf.complex64)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("counts_first", [False, True])
def test_a_short_batch_is_computed_and_its_effects_happen_once(source, counts_first):
    def program(jit):
        calls, total = tf.Variable(0), tf.Variable(0.0)

        @jit(input_signature=[tf.TensorSpec([None, 2])])
        def step(batch):
            with tf.control_dependencies([calls.assign_add(1)] if counts_first else []):
                state = SOURCES[source](batch if source == "argument" else tf.identity(batch))
            state.set_shape([4, 2])
            state = tf.abs(state)
            for _ in tf.range(3):
                state = tf.minimum(1.5 * state, 2.0)
            total.assign_add(tf.reduce_sum(state))
            return state

        return [step(tf.ones([rows, 2])) for rows in (4, 3, 4, 5)], calls.numpy(), total.numpy()

    check_program(program, fallback=True)


def test_a_callback_of_another_rank_runs_once():
    def program(jit):
        seen = []

        def load(x):
            seen.append(x)
            return np.ones([2] * int(x), np.float32)

        @jit
        def double(rank):
            image = tf.numpy_function(load, [rank], tf.float32)
            image.set_shape([None, None])
            return 2 * tf.cumsum(tf.nn.relu(image))

        return [double(tf.constant(rank)) for rank in (2, 3, 1)], len(seen)

    check_program(program, fallback=True)


def test_seeded_draws_go_on_past_a_wrong_shape():
    def program(jit):
        @jit
        def pick(x):
            found = tf.where(x > 0)
            found.set_shape([2, 1])
            return 2 * found, tf.random.uniform([], seed=1)

        return [pick(tf.constant(x)) for x in ([1, 1, 0], [1, 0, 0], [1, 1, 1])]

    check_program(program)
