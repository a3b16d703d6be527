"""Loops that other libraries write, compiled whole and compared with plain TensorFlow."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from comparing import assert_same, check, compiled, normal


class LeakyCell(keras.layers.Layer):
    """A cell with two states, and a normalisation inside the loop."""

    def __init__(self, units):
        super().__init__()
        self.state_size, self.output_size = [units, units], units
        self.mix = keras.layers.Dense(units, activation="gelu")
        self.normalise = keras.layers.LayerNormalization()

    def build(self, shape):
        self.mix.build((None, shape[-1] + self.output_size))
        self.normalise.build((None, self.output_size))

    def call(self, inputs, states):
        fast, slow = states
        fast = self.normalise(self.mix(tf.concat([inputs, fast], -1)))
        slow = 0.9 * slow + 0.1 * fast
        return fast + slow, [fast, slow]


RECURRENT_LAYERS = {
    "LSTM": lambda: [keras.layers.LSTM(6)],
    "GRU": lambda: [keras.layers.GRU(6)],
    "SimpleRNN": lambda: [keras.layers.SimpleRNN(6)],
    "ConvLSTM1D": lambda: [
        keras.layers.Reshape((-1, 4, 2)),
        keras.layers.ConvLSTM1D(3, 2, padding="same"),
        keras.layers.Flatten(),
    ],
    "custom cell": lambda: [keras.layers.RNN(LeakyCell(6))],
    "masked, both ways": lambda: [
        keras.layers.Masking(),
        keras.layers.Bidirectional(keras.layers.GRU(3, return_sequences=True)),
        keras.layers.GlobalAveragePooling1D(),
    ],
}


def train(layers, decorator):
    """The losses of a few steps on sequences of changing length, and the weights after them."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((None, 8)), *layers(), keras.layers.Dense(3)])
    optimizer = keras.optimizers.Adam(0.02, epsilon=1e-4)

    def step(inputs, labels):
        with tf.GradientTape() as tape:
            logits = model(inputs, training=True)
            loss = tf.reduce_mean(
                keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
            )
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    step = decorator(step, input_signature=[tf.TensorSpec([None, None, 8]), tf.TensorSpec([None], tf.int32)])
    losses = []
    for length in (5, 7, 2, 5):
        present = tf.sequence_mask([length, 1, length, 2], dtype=tf.float32)[..., None]
        losses.append(step(normal(0, 4, length, 8) * present, tf.constant([0, 2, 1, 2])))
    return losses, model.get_weights()


@pytest.mark.parametrize("name", RECURRENT_LAYERS)
def test_keras_layer_trains_as_in_tensorflow(name):
    losses, weights = train(RECURRENT_LAYERS[name], compiled)
    assert losses[-1] < losses[0]
    assert_same((losses, weights), train(RECURRENT_LAYERS[name], tf.function), 1e-4)


@pytest.mark.parametrize(
    "loop",
    [
        lambda rows: tf.scan(lambda state, row: tf.tanh(state * row + 1), rows),
        lambda rows: tf.scan(
            lambda state, row: (state[1], state[0] + row), rows, (rows[0], rows[1]), reverse=True
        )[1],
        lambda rows: tf.foldr(lambda state, row: tf.sin(state) - row, rows),
        lambda rows: tf.map_fn(lambda row: tf.nn.softmax(tf.tensordot(row, row, 0)), rows),
    ],
    ids=["scan", "reversed scan of pairs", "foldr", "map_fn"],
)
def test_higher_order_loop_and_its_gradient(loop):
    def with_gradient(rows):
        with tf.GradientTape() as tape:
            tape.watch(rows)
            result = loop(rows)
            loss = tf.reduce_sum(result**2)
        return result, tf.convert_to_tensor(tape.gradient(loss, rows))

    check(with_gradient, normal(0, 6, 3))


def test_dormand_prince():
    def solve(damping, start):
        def slope(time, state):
            return tf.stack([state[1], damping * (1 - state[0] ** 2) * state[1] - state[0]])

        solver = tfp.math.ode.DormandPrince(rtol=1e-6)
        fixed = solver.solve(slope, 0.0, start, [0.5, 1.0, 4.0])
        chosen = solver.solve(slope, 0.0, start, tfp.math.ode.ChosenBySolver(4.0))
        return fixed.states, fixed.diagnostics.num_ode_fn_evaluations, chosen.times, chosen.states

    check(solve, tf.constant(1.5, tf.float64), tf.constant([2.0, 0.0], tf.float64), tolerance=1e-7)


def test_sample_chain_with_nuts():
    def sample(scales, seed):
        target = tfp.distributions.MultivariateNormalDiag(scale_diag=scales)
        kernel = tfp.mcmc.NoUTurnSampler(target.log_prob, step_size=np.float64(0.4), max_tree_depth=5)
        return tfp.mcmc.sample_chain(
            10,
            tf.zeros([3, 2], tf.float64),
            kernel=kernel,
            num_burnin_steps=3,
            trace_fn=lambda _, results: results.leapfrogs_taken,
            seed=seed,
        )

    _, leapfrogs = check(sample, tf.constant([1.0, 3.0], tf.float64), tf.constant([1, 2]), tolerance=1e-8)
    assert len(np.unique(leapfrogs)) > 1


def test_lbfgs_minimize():
    def rosenbrock(x):
        return tf.reduce_sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def minimize(start):
        result = tfp.optimizer.lbfgs_minimize(
            lambda x: tfp.math.value_and_gradient(rosenbrock, x), start, max_iterations=100
        )
        return result.converged, result.position, result.num_iterations

    converged, _, _ = check(minimize, tf.constant([-1.2, 1.0, 0.5], tf.float64), tolerance=1e-6)
    assert converged


def test_hidden_markov_model():
    def decode(transitions, observations):
        model = tfp.distributions.HiddenMarkovModel(
            tfp.distributions.Categorical(logits=tf.zeros(3)),
            tfp.distributions.Categorical(logits=transitions),
            tfp.distributions.Normal([-1.0, 0.0, 1.0], 0.5),
            num_steps=12,
        )
        return model.posterior_mode(observations), model.log_prob(observations)

    states, _ = check(decode, normal(0, 3, 3), normal(1, 2, 12))
    assert len(np.unique(states)) == 3
