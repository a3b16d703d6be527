"""The benchmark's loops, as a TensorFlow user writes them, each with its seeded inputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf


@dataclass(frozen=True)
class Program:
    function: Callable
    make_inputs: Callable[[np.random.Generator, int], dict[str, np.ndarray]]
    steps: int
    sequences: tuple[str, ...]  # The inputs whose first dimension is the number of steps.
    tolerance: float  # Relative to a result's largest value.

    def inputs(self, scale: float) -> dict[str, np.ndarray]:
        made = self.make_inputs(np.random.default_rng(0), max(4, round(self.steps * scale)))
        return {name: x.astype(np.float32 if x.dtype.kind == "f" else np.int32) for name, x in made.items()}


PROGRAMS: dict[str, Program] = {}


def program(make_inputs: Callable, steps: int, sequences: str, tolerance: float = 1e-4) -> Callable:
    def register(function: Callable) -> Callable:
        PROGRAMS[function.__name__] = Program(function, make_inputs, steps, (*sequences.split(),), tolerance)
        return function

    return register


def weights(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    return rng.normal(size=(rows, columns)) / np.sqrt(rows)


@program(lambda rng, n: {"series": rng.normal(size=(n, 16))}, 10_000, "series")
def moving_score(series):
    """`tf.scan` of a moving mean and variance, 16 channels"""

    def update(state, x):
        mean, variance = state
        change = x - mean
        return mean + 0.05 * change, 0.95 * (variance + 0.05 * change * change)

    means, variances = tf.scan(update, series, (tf.zeros(16), tf.ones(16)))
    return (series - means) * tf.math.rsqrt(variances)


@program(lambda rng, n: {"a": rng.integers(4, size=n), "b": rng.integers(4, size=100)}, 100, "a", 0)
def edit_distance(a, b):
    """Levenshtein distance, one table cell per step"""
    width = tf.shape(b)[0]
    above = tf.range(width + 1)
    for i in tf.range(tf.shape(a)[0]):
        left = i + 1
        row = tf.TensorArray(tf.int32, size=width + 1).write(0, left)
        for j in tf.range(width):
            replace = above[j] + tf.cast(a[i] != b[j], tf.int32)
            left = tf.minimum(replace, tf.minimum(above[j + 1], left) + 1)
            row = row.write(j + 1, left)
        above = tf.reshape(row.stack(), tf.shape(above))
    return above[-1]


@program(lambda rng, n: {"sizes": rng.integers(1, 60, n), "values": rng.uniform(size=n)}, 500, "sizes values")
def knapsack(sizes, values):
    """0/1 knapsack over 1,000 capacities, then a walk back through the choices"""
    count = tf.shape(sizes)[0]
    best = tf.zeros(1000)
    taken = tf.TensorArray(tf.bool, size=count)
    for i in tf.range(count):
        rest = tf.range(1000) - sizes[i]
        offer = tf.where(rest >= 0, tf.gather(best, tf.maximum(rest, 0)) + values[i], 0.0)
        taken = taken.write(i, offer > best)
        best = tf.maximum(best, offer)
    room = 999
    chosen = tf.TensorArray(tf.int32, size=count)
    for i in tf.range(count - 1, -1, -1):
        take = tf.cast(taken.read(i)[room], tf.int32)
        chosen = chosen.write(i, take)
        room -= take * sizes[i]
    return best[-1], chosen.stack()


def rollout(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    shape = (n, 32)
    alive = 1.0 * (rng.uniform(size=shape) > 0.01)
    return {"rewards": rng.normal(size=shape), "values": rng.normal(size=shape), "alive": alive}


@program(rollout, 4096, "rewards values alive")
def advantages(rewards, values, alive):
    """Generalised advantage estimation for 32 environments"""
    steps = tf.shape(rewards)[0]
    result = tf.TensorArray(tf.float32, size=steps)
    advantage = next_value = tf.zeros(32)
    for t in tf.range(steps - 1, -1, -1):
        surprise = rewards[t] + 0.99 * alive[t] * next_value - values[t]
        advantage = surprise + 0.99 * 0.95 * alive[t] * advantage
        next_value = values[t]
        result = result.write(t, advantage)
    return result.stack()


# Each framework draws its own numbers, so results agree only within the sampling error.
@program(lambda rng, n: {"volatility": rng.uniform(0.1, 0.3, n)}, 250, "volatility", 0.05)
def monte_carlo(volatility):
    """The mean running maximum of 2,048 price paths, with stateless random draws"""
    steps = tf.shape(volatility)[0]
    dt = 1 / tf.cast(steps, tf.float32)
    price = highest = tf.ones(2048)
    means = tf.TensorArray(tf.float32, size=steps)
    for t in tf.range(steps):
        shock = tf.random.stateless_normal([2048], seed=[7, t])
        price *= tf.exp(volatility[t] * tf.sqrt(dt) * shock - volatility[t] ** 2 * dt / 2)
        highest = tf.maximum(highest, price)
        means = means.write(t, tf.reduce_mean(highest))
    return means.stack()


@program(lambda rng, n: {"current": rng.integers(0, 40, n)}, 20_000, "current", 0)
def spike_times(current):
    """An integrate-and-fire neuron that appends its spikes to a growing array"""
    spikes = tf.TensorArray(tf.int32, size=0, dynamic_size=True, element_shape=[])
    potential = 0
    for t in tf.range(tf.shape(current)[0]):
        potential += current[t] - potential // 16
        if potential > 250:
            spikes = spikes.write(spikes.size(), t)
            potential = 0
    return spikes.stack()


@program(lambda rng, n: {"boundary": rng.uniform(size=n), "rod": rng.uniform(size=512)}, 2000, "boundary")
def heat_equation(boundary, rod):
    """A three-point stencil on 512 cells"""
    steps = tf.shape(boundary)[0]
    probes = tf.TensorArray(tf.float32, size=steps)
    for t in tf.range(steps):
        inner = rod[1:-1] + 0.25 * (rod[:-2] - 2 * rod[1:-1] + rod[2:])
        rod = tf.concat([boundary[t][None], inner, inner[-1:]], 0)
        probes = probes.write(t, rod[::64])
    return probes.stack()


def cell_inputs(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    matrices = {"read": (32, 192), "gate": (96, 96), "mix": (96, 96)}
    return {"x": rng.normal(size=(n, 8, 32))} | {name: weights(rng, *size) for name, size in matrices.items()}


@program(cell_inputs, 300, "x")
def gated_rnn(x, read, gate, mix):
    """A minimal gated recurrent cell of 96 units, on a batch of 8"""
    steps = tf.shape(x)[0]
    states = tf.TensorArray(tf.float32, size=steps)
    h = tf.zeros([8, 96])
    for t in tf.range(steps):
        for_gate, for_state = tf.split(x[t] @ read, 2, axis=1)
        forget = tf.sigmoid(for_gate + h @ gate)
        h += forget * (tf.tanh(for_state + (forget * h) @ mix) - h)
        states = states.write(t, h)
    return states.stack()


@program(cell_inputs, 100, "x", 1e-3)
def rnn_gradient(x, read, gate, mix):
    """That cell's weight gradients"""
    with tf.GradientTape() as tape:
        tape.watch([read, gate, mix])
        loss = tf.reduce_mean(tf.square(gated_rnn(x, read, gate, mix)))
    return tape.gradient(loss, [read, gate, mix])


def census(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    return {"observed": rng.uniform(0.5, 2, (n, 2)), "rates": np.array([1.1, 0.9, 0.8, 1.2])}


@program(census, 2000, "observed", 2e-3)
def ode_gradient(observed, rates):
    """The gradient of a predator-prey model's misfit, through midpoint steps"""
    steps = tf.shape(observed)[0]
    with tf.GradientTape() as tape:
        tape.watch(rates)

        def slope(y):
            return y * tf.stack([rates[0] - rates[1] * y[1], rates[2] * y[0] - rates[3]])

        path = tf.TensorArray(tf.float32, size=steps)
        y = tf.ones(2)
        for t in tf.range(steps):
            y += 0.01 * slope(y + 0.005 * slope(y))
            path = path.write(t, y)
        loss = tf.reduce_mean(tf.square(path.stack() - observed))
    return loss, tape.gradient(loss, rates)


def lattice(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    # Multiples of 1/64 add exactly, so every framework ranks the beams alike.
    return {
        "evidence": rng.integers(-512, 0, (n, 200)) / 64,
        "bigram": rng.integers(-512, 0, (200, 200)) / 64,
    }


@program(lattice, 300, "evidence", 0)
def beam_search(evidence, bigram):
    """8 beams over 200 tokens with a bigram model, then a walk back"""
    steps = tf.shape(evidence)[0]
    tokens, parents = tf.TensorArray(tf.int32, size=steps), tf.TensorArray(tf.int32, size=steps)
    scores, last = tf.zeros(8), tf.range(8)
    for t in tf.range(steps):
        options = scores[:, None] + tf.gather(bigram, last) + evidence[t]
        scores, picks = tf.math.top_k(tf.reshape(options, [-1]), 8)
        last = picks % 200
        tokens, parents = tokens.write(t, last), parents.write(t, picks // 200)
    beam = 0
    text = tf.TensorArray(tf.int32, size=steps)
    for t in tf.range(steps - 1, -1, -1):
        text = text.write(t, tokens.read(t)[beam])
        beam = parents.read(t)[beam]
    return scores[0], text.stack()


@program(lambda rng, n: {"orbits": rng.uniform(0.1, [3, 0.9], (n, 2))}, 2000, "orbits")
def kepler_map(orbits):
    """`tf.map_fn` of Newton's method for Kepler's equation, each orbit with its own number of steps"""

    def solve(orbit):
        mean, eccentricity = orbit[0], orbit[1]
        angle, change = mean + eccentricity / 2, 1.0
        while tf.abs(change) > 1e-5:
            change = (angle - eccentricity * tf.sin(angle) - mean) / (1 - eccentricity * tf.cos(angle))
            angle -= change
        return angle

    return tf.map_fn(solve, orbits)


@program(lambda rng, n: {"samples": rng.normal(size=(n, 2, 24))}, 2000, "samples")
def resonators(samples):
    """A bank of 24 complex one-pole filters with a shared gain control"""
    poles = 0.95 * tf.exp(tf.complex(0.0, tf.linspace(0.1, 3.0, 24)))
    state, powers = tf.zeros(24, tf.complex64), tf.TensorArray(tf.float32, size=tf.shape(samples)[0])
    for t in tf.range(tf.shape(samples)[0]):
        state = poles * state + tf.complex(samples[t, 0], samples[t, 1])
        power = tf.reduce_mean(state * tf.math.conj(state))
        state /= 1 + 0.01 * power
        powers = powers.write(t, tf.abs(power))
    return powers.stack()


@program(
    lambda rng, n: {"feeds": rng.uniform(0, 0.1, n), "start": rng.uniform(size=(1, 96, 96, 1))}, 50, "feeds"
)
def diffusion_gradient(feeds, start):
    """The gradient through growth and diffusion on a 96 x 96 grid, written as a convolution"""
    spread = tf.constant([[1.0, 4, 1], [4, -20, 4], [1, 4, 1]])[..., None, None] / 40
    with tf.GradientTape() as tape:
        tape.watch(start)
        field = start
        for t in tf.range(tf.shape(feeds)[0]):
            field += tf.nn.conv2d(field, spread, 1, "SAME") + feeds[t] * field * (1 - field)
        loss = tf.reduce_sum(tf.square(field))
    return tape.gradient(loss, start)


@program(
    lambda rng, n: {"inputs": rng.normal(size=(n, 8, 96)), "mix": weights(rng, 96, 96) / 2},
    200,
    "inputs",
    3e-2,
)
def bfloat16_rnn(inputs, mix):
    """A plain recurrent cell of 96 units in bfloat16, on a batch of 8"""
    inputs, mix = tf.cast(inputs, tf.bfloat16), tf.cast(mix, tf.bfloat16)
    states = tf.scan(lambda state, x: tf.tanh(x + state @ mix), inputs, tf.zeros([8, 96], tf.bfloat16))
    return tf.cast(states, tf.float32)
