"""Loops over a batch whose rows never meet, written over the whole batch, as a TensorFlow user does."""

import numpy as np
import tensorflow as tf
from programs import program


@program(lambda rng, n: {"rates": rng.uniform([0.2, 0.1, 0.05], [0.9, 0.4, 0.2], (n, 3))}, 4096, "rates")
def epidemic_sweep(rates):
    """The peak of an epidemic for 4,096 sets of rates, by 200 midpoint steps of 4 compartments"""

    def slope(state):
        flows = rates * tf.stack([state[:, 0] * state[:, 2], state[:, 1], state[:, 2]], 1)
        infected, ill, recovered = tf.unstack(flows, 3, 1)
        return tf.stack([-infected, infected - ill, ill - recovered, recovered], 1)

    peak = tf.zeros_like(rates[:, 0])
    state = peak[:, None] + [0.99, 0.0, 0.01, 0.0]
    for _ in tf.range(200):
        state += 0.5 * slope(state + 0.25 * slope(state))
        peak = tf.maximum(peak, state[:, 2])
    return peak, state


@program(lambda rng, n: {"signal": rng.normal(size=n), "angles": rng.uniform(0.1, 3, 512)}, 2000, "signal")
def filter_bank(signal, angles):
    """512 second-order recursive filters on one signal, keeping every output"""
    feedback = 1.9 * tf.cos(angles)
    outputs = tf.TensorArray(tf.float32, size=tf.shape(signal)[0])
    last = before = tf.zeros_like(angles)
    for t in tf.range(tf.shape(signal)[0]):
        last, before = 0.05 * signal[t] + feedback * last - 0.9025 * before, last
        outputs = outputs.write(t, last)
    return outputs.stack()


def markov_model(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    return {
        "symbols": rng.integers(12, size=(n, 2048)),
        "transitions": rng.dirichlet(np.ones(5), 5),
        "emissions": rng.dirichlet(np.ones(12), 5).T,
    }


@program(markov_model, 200, "symbols")
def markov_likelihoods(symbols, transitions, emissions):
    """The forward algorithm of a hidden Markov model with 5 states, on 2,048 sequences"""
    belief, total = tf.fill([symbols.shape[1], 5], 0.2), tf.zeros(symbols.shape[1])
    for t in tf.range(tf.shape(symbols)[0]):
        belief = (belief @ transitions) * tf.gather(emissions, symbols[t])
        evidence = tf.reduce_sum(belief, 1)
        belief /= evidence[:, None]
        total += tf.math.log(evidence)
    return total


@program(lambda rng, n: {"launches": rng.uniform([5, 5], [40, 60], (n, 2))}, 8192, "launches", 1e-2)
def projectiles(launches):
    """The ranges of 8,192 projectiles with drag, in a loop that runs until the last has landed"""
    position, velocity = tf.zeros_like(launches), launches
    while tf.reduce_any(position[:, 1] >= 0):
        flying = position[:, 1:] >= 0
        speed = tf.sqrt(tf.reduce_sum(velocity * velocity, 1, keepdims=True))
        velocity = tf.where(flying, velocity - 0.02 * (0.005 * speed * velocity + [0.0, 9.81]), velocity)
        position = tf.where(flying, position + 0.02 * velocity, position)
    return position[:, 0]


@program(
    lambda rng, n: {"returns": rng.normal(size=(n, 2048)), "weights": np.array([0.2, 0.1, 0.8])},
    250,
    "returns",
    1e-3,
)
def volatility_gradient(returns, weights):
    """The gradient of a GARCH model's likelihood over 2,048 series, for its 3 shared weights"""
    with tf.GradientTape() as tape:
        tape.watch(weights)
        variance, surprise = tf.ones(returns.shape[1]), tf.zeros(returns.shape[1])
        for t in tf.range(tf.shape(returns)[0]):
            square = returns[t] * returns[t]
            surprise += tf.math.log(variance) + square / variance
            variance = weights[0] + weights[1] * square + weights[2] * variance
        loss = tf.reduce_mean(surprise)
    return loss, tape.gradient(loss, weights)
