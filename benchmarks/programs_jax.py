"""The loops of programs.py in JAX, except one whose result has a data-dependent length."""

import jax
import jax.numpy as jnp
from jax import lax


def moving_score(series):
    def update(state, x):
        mean, variance = state
        change = x - mean
        state = mean + 0.05 * change, 0.95 * (variance + 0.05 * change * change)
        return state, state

    _, (means, variances) = lax.scan(update, (jnp.zeros(16), jnp.ones(16)), series)
    return (series - means) * lax.rsqrt(variances)


def edit_distance(a, b):
    def next_row(above, letter):
        def next_cell(left, column):
            other, diagonal, up = column
            cell = jnp.minimum(diagonal + (letter != other), jnp.minimum(up, left) + 1)
            return cell, cell

        _, row = lax.scan(next_cell, above[0] + 1, (b, above[:-1], above[1:]))
        return jnp.concatenate([above[:1] + 1, row]), None

    return lax.scan(next_row, jnp.arange(len(b) + 1), a)[0][-1]


def knapsack(sizes, values):
    def consider(best, item):
        size, value = item
        rest = jnp.arange(1000) - size
        offer = jnp.where(rest >= 0, best[jnp.maximum(rest, 0)] + value, 0.0)
        return jnp.maximum(best, offer), offer > best

    def choose(room, item):
        size, row = item
        take = row[room].astype(jnp.int32)
        return room - take * size, take

    best, taken = lax.scan(consider, jnp.zeros(1000), (sizes, values))
    return best[-1], lax.scan(choose, 999, (sizes, taken), reverse=True)[1]


def advantages(rewards, values, alive):
    def step(state, row):
        (advantage, next_value), (reward, value, live) = state, row
        advantage = reward + 0.99 * live * next_value - value + 0.99 * 0.95 * live * advantage
        return (advantage, value), advantage

    return lax.scan(step, (jnp.zeros(32), jnp.zeros(32)), (rewards, values, alive), reverse=True)[1]


def monte_carlo(volatility):
    dt = 1 / len(volatility)

    def step(state, row):
        (price, highest), (key, sigma) = state, row
        price *= jnp.exp(sigma * dt**0.5 * jax.random.normal(key, (2048,)) - sigma**2 * dt / 2)
        highest = jnp.maximum(highest, price)
        return (price, highest), highest.mean()

    keys = jax.random.split(jax.random.key(7), len(volatility))
    return lax.scan(step, (jnp.ones(2048), jnp.ones(2048)), (keys, volatility))[1]


def heat_equation(boundary, rod):
    def step(rod, edge):
        inner = rod[1:-1] + 0.25 * (rod[:-2] - 2 * rod[1:-1] + rod[2:])
        rod = jnp.concatenate([edge[None], inner, inner[-1:]])
        return rod, rod[::64]

    return lax.scan(step, rod, boundary)[1]


def gated_rnn(x, read, gate, mix):
    def step(h, projected):
        for_gate, for_state = jnp.split(projected, 2, axis=1)
        forget = jax.nn.sigmoid(for_gate + h @ gate)
        h += forget * (jnp.tanh(for_state + (forget * h) @ mix) - h)
        return h, h

    return lax.scan(step, jnp.zeros((8, 96)), x @ read)[1]


def rnn_gradient(x, read, gate, mix):
    return jax.grad(lambda weights: jnp.square(gated_rnn(x, *weights)).mean())((read, gate, mix))


def ode_gradient(observed, rates):
    def misfit(rates):
        def slope(y):
            return y * jnp.stack([rates[0] - rates[1] * y[1], rates[2] * y[0] - rates[3]])

        def step(y, _):
            y += 0.01 * slope(y + 0.005 * slope(y))
            return y, y

        return jnp.square(lax.scan(step, jnp.ones(2), length=len(observed))[1] - observed).mean()

    return jax.value_and_grad(misfit)(rates)


def beam_search(evidence, bigram):
    def extend(state, row):
        scores, last = state
        scores, picks = lax.top_k((scores[:, None] + bigram[last] + row).ravel(), 8)
        return (scores, picks % 200), (picks % 200, picks // 200)

    def walk_back(beam, row):
        tokens, parents = row
        return parents[beam], tokens[beam]

    (scores, _), history = lax.scan(extend, (jnp.zeros(8), jnp.arange(8)), evidence)
    return scores[0], lax.scan(walk_back, 0, history, reverse=True)[1]


def kepler_map(orbits):
    def solve(orbit):
        mean, eccentricity = orbit

        def step(state):
            angle, _ = state
            change = (angle - eccentricity * jnp.sin(angle) - mean) / (1 - eccentricity * jnp.cos(angle))
            return angle - change, change

        return lax.while_loop(lambda state: jnp.abs(state[1]) > 1e-5, step, (mean + eccentricity / 2, 1.0))[0]

    return jax.vmap(solve)(orbits)


def resonators(samples):
    poles = 0.95 * jnp.exp(1j * jnp.linspace(0.1, 3.0, 24))

    def step(state, sample):
        state = poles * state + lax.complex(*sample)
        power = (state * state.conj()).mean()
        return state / (1 + 0.01 * power), jnp.abs(power)

    return lax.scan(step, jnp.zeros(24, jnp.complex64), samples)[1]


def diffusion_gradient(feeds, start):
    spread = jnp.array([[1.0, 4, 1], [4, -20, 4], [1, 4, 1]])[..., None, None] / 40

    def step(field, feed):
        flow = lax.conv_general_dilated(
            field, spread, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return field + (flow + feed * field * (1 - field)), None

    return jax.grad(lambda start: jnp.square(lax.scan(step, start, feeds)[0]).sum())(start)


def bfloat16_rnn(inputs, mix):
    mix = mix.astype(jnp.bfloat16)

    def step(state, x):
        state = jnp.tanh(x + state @ mix)
        return state, state

    return lax.scan(step, jnp.zeros((8, 96), jnp.bfloat16), inputs.astype(jnp.bfloat16))[1].astype(
        jnp.float32
    )


# The loops of programs_batches.py. Each has the batch as its last axis where that is faster.


def epidemic_sweep(rates):
    contact, onset, recovery = rates.T

    def advance(state, by, dt):
        infected, ill, recovered = contact * by[0] * by[2], onset * by[1], recovery * by[2]
        slopes = -infected, infected - ill, ill - recovered, recovered
        return [x + dt * slope for x, slope in zip(state, slopes, strict=True)]

    def step(_, carried):
        peak, state = carried
        state = advance(state, advance(state, state, 0.25), 0.5)
        return jnp.maximum(peak, state[2]), state

    start = [jnp.full(len(rates), share) for share in (0.99, 0.0, 0.01, 0.0)]
    peak, state = lax.fori_loop(0, 200, step, (jnp.zeros(len(rates)), start))
    return peak, jnp.stack(state, 1)


def filter_bank(signal, angles):
    feedback = 1.9 * jnp.cos(angles)

    def step(state, sample):
        last, before = state
        output = 0.05 * sample + feedback * last - 0.9025 * before
        return (output, last), output

    return lax.scan(step, (jnp.zeros_like(angles),) * 2, signal)[1]


def markov_likelihoods(symbols, transitions, emissions):
    def step(state, row):
        belief, total = state
        belief = (transitions.T @ belief) * emissions.T[:, row]
        evidence = belief.sum(0)
        return (belief / evidence, total + jnp.log(evidence)), None

    rows = symbols.shape[1]
    return lax.scan(step, (jnp.full((5, rows), 0.2), jnp.zeros(rows)), symbols)[0][1]


def projectiles(launches):
    def step(state):
        x, y, u, v = state
        drag = 0.005 * jnp.sqrt(u * u + v * v)
        u, v = u - 0.02 * drag * u, v - 0.02 * (drag * v + 9.81)
        moved = x + 0.02 * u, y + 0.02 * v, u, v
        return tuple(jnp.where(y >= 0, new, old) for new, old in zip(moved, state, strict=True))

    ground = jnp.zeros(len(launches))
    return lax.while_loop(lambda state: (state[1] >= 0).any(), step, (ground, ground, *launches.T))[0]


def volatility_gradient(returns, weights):
    def loss(weights):
        def step(state, square):
            variance, surprise = state
            following = weights[0] + weights[1] * square + weights[2] * variance
            return (following, surprise + jnp.log(variance) + square / variance), None

        start = jnp.ones(returns.shape[1]), jnp.zeros(returns.shape[1])
        return lax.scan(step, start, returns * returns)[0][1].mean()

    return jax.value_and_grad(loss)(weights)
