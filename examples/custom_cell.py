"""Trains a recurrent cell of one's own with Keras's `model.fit`, to forecast noisy waves.

The loop over time is a tensorspool.function. Keras differentiates it like any other op.
"""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf

import tensorspool


@tensorspool.function(fallback=False)
def run_cell(drive, recurrent, leak):
    """Leaky units, each with a time constant of its own. `drive` is [batch, time, units]."""
    drive = tf.transpose(drive, [1, 0, 2])
    states = tf.TensorArray(tf.float32, size=tf.shape(drive)[0])
    state = tf.zeros_like(drive[0])
    for t in tf.range(tf.shape(drive)[0]):
        state += tf.sigmoid(leak) * (tf.tanh(drive[t] + state @ recurrent) - state)
        states = states.write(t, state)
    return tf.transpose(states.stack(), [1, 0, 2])


class LeakyCell(keras.layers.Layer):
    def build(self, input_shape):
        units = input_shape[-1]
        self.recurrent = self.add_weight(shape=(units, units), initializer="orthogonal")
        self.leak = self.add_weight(shape=(units,), initializer="random_normal")

    def call(self, drive):
        return run_cell(drive, tf.convert_to_tensor(self.recurrent), tf.convert_to_tensor(self.leak))

    def compute_output_shape(self, input_shape):
        return input_shape


def waves(rng, count, length=60, ahead=3):
    """Noisy sine waves, and the clean values a few steps later."""
    phase = rng.uniform(0.2, 0.5, (count, 1)) * np.arange(length + ahead) + rng.uniform(0, 7, (count, 1))
    clean = np.sin(phase)[..., None].astype(np.float32)
    return clean[:, :-ahead] + rng.normal(0, 0.1, (count, length, 1)).astype(np.float32), clean[:, ahead:]


def main():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = keras.Sequential(
        [keras.Input((60, 1)), keras.layers.Dense(32), LeakyCell(), keras.layers.Dense(1)]
    )
    model.compile(keras.optimizers.Adam(0.01), "mse", jit_compile=False)
    unseen = waves(rng, 128)
    print(f"error before training: {model.evaluate(*unseen, verbose=0):.3f}")
    model.fit(*waves(rng, 512), epochs=10, verbose=2)
    print(f"error after training: {model.evaluate(*unseen, verbose=0):.3f}")


if __name__ == "__main__":
    main()
