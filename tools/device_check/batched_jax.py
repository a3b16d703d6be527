"""The loops of batched.py in JAX. Where JAX needs a fixed length, they are told one that is enough."""

import jax.numpy as jnp
from jax import lax


def oscillators(start, steps):
    def step(i, state):
        x, v, path = state
        v += 0.02 * ((1 - x * x) * v - x)
        x += 0.02 * v
        return x, v, path.at[i].set(x)

    return jnp.mean(lax.fori_loop(0, steps, step, (*start, jnp.zeros((256, start.shape[1]))))[2] ** 2, 0)


def recurrence(tokens, embedding, mix):
    def step(h, row):
        h = jnp.tanh(h @ mix + embedding[row])
        return h, h

    return lax.scan(step, jnp.zeros((tokens.shape[1], len(mix))), tokens)[1].max(0)


def relaxation(grids, tolerance):
    def step(state):
        grids, _, count, changes = state
        smoother = 0.45 * grids + 0.25 * (jnp.roll(grids, 1, 1) + jnp.roll(grids, -1, 1))
        each = jnp.abs(smoother - grids).max(1)
        return smoother, each.max(), count + 1, changes.at[count].set(each)

    start = grids, jnp.float32(jnp.inf), 0, jnp.zeros((128, len(grids)))
    return lax.while_loop(lambda state: state[1] > tolerance, step, start)[2:]
