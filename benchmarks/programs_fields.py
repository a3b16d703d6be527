"""Loops from further fields, which lean on scatters, transforms, integers and batches of small matrices."""

import numpy as np
import tensorflow as tf
from programs import program


def lattice_of_atoms(rng: np.random.Generator, steps: int) -> dict[str, np.ndarray]:
    grid = np.stack(np.meshgrid(*[1.15 * np.arange(4)] * 3), -1).reshape(-1, 3)
    return {"intervals": np.full(steps, 0.002), "places": grid + rng.normal(0, 0.02, grid.shape)}


@program(lattice_of_atoms, 100, "intervals", 1e-3)
def molecular_dynamics(intervals, places):
    """64 atoms under Lennard-Jones forces"""
    speeds, energies = tf.zeros_like(places), tf.TensorArray(tf.float32, size=tf.shape(intervals)[0])
    for t in tf.range(tf.shape(intervals)[0]):
        gaps = places[:, None] - places[None]
        closeness = 1 / (tf.reduce_sum(gaps * gaps, -1) + 1e6 * tf.eye(64))
        strength = 24 * closeness**4 * (2 * closeness**3 - 1)
        speeds += intervals[t] * tf.reduce_sum(strength[..., None] * gaps, 1)
        places += intervals[t] * speeds
        energies = energies.write(t, tf.reduce_sum(speeds * speeds))
    return energies.stack()


@program(lambda rng, n: {"draws": rng.uniform(size=(n, 2))}, 5000, "draws")
def epidemic_events(draws):
    """Gillespie's algorithm for infections, recoveries and lost immunity"""
    moves = tf.constant([[-1.0, 1, 0], [0, -1, 1], [1, 0, -1]])
    counts, clock = tf.constant([9000.0, 900, 100]), 0.0
    history = tf.TensorArray(tf.float32, size=tf.shape(draws)[0])
    for t in tf.range(tf.shape(draws)[0]):
        rates = tf.cumsum([3e-5 * counts[0] * counts[1], 0.1 * counts[1], 0.01 * counts[2]])
        counts += moves[tf.searchsorted(rates, [draws[t, 0] * rates[2]])[0]]
        clock -= tf.math.log(draws[t, 1]) / rates[2]
        history = history.write(t, tf.concat([counts, [clock]], 0))
    return history.stack()


@program(lambda rng, n: {"batches": rng.normal(size=(n, 256, 6))}, 100, "batches", 2e-2)
def k_means(batches):
    """Mini-batch k-means with 12 centres"""
    centres = batches[0, :12]
    for batch in batches:
        nearest = tf.argmin(tf.reduce_sum(tf.square(batch[:, None] - centres), -1), 1)
        centres += 0.005 * tf.math.unsorted_segment_sum(batch - tf.gather(centres, nearest), nearest, 12)
    return centres


def transitions(rng: np.random.Generator, steps: int) -> dict[str, np.ndarray]:
    return {"moves": rng.integers(0, [100, 4, 100], (steps, 3)), "rewards": rng.normal(size=steps)}


@program(transitions, 10_000, "moves rewards")
def q_learning(moves, rewards):
    """A table of 100 states and 4 actions, updated one entry at a time"""
    values = tf.zeros([100, 4])
    for t in tf.range(tf.shape(moves)[0]):
        state, action, following = tf.unstack(moves[t])
        surprise = rewards[t] + 0.9 * tf.reduce_max(values[following]) - values[state, action]
        values = tf.tensor_scatter_nd_add(values, [[state, action]], [0.1 * surprise])
    return values


def web(rng: np.random.Generator, steps: int) -> dict[str, np.ndarray]:
    return {"dampings": np.full(steps, 0.85), "links": rng.integers(0, 2000, (16_000, 2))}


@program(web, 50, "dampings")
def page_rank(dampings, links):
    """Power iteration on 2,000 pages with 16,000 links"""
    sources, ranks = links[:, 0], tf.fill([2000], 1 / 2000)
    degrees = tf.maximum(tf.scatter_nd(links[:, :1], tf.ones(16_000), [2000]), 1.0)
    for damping in dampings:
        shares = tf.gather(ranks / degrees, sources)
        ranks = (1 - damping) / 2000 + damping * tf.scatter_nd(links[:, 1:], shares, [2000])
    return ranks


@program(lambda rng, n: {"gains": rng.uniform(0.9, 1.1, n)}, 300, "gains", 1e-3)
def fibre_pulse(gains):
    """The split-step Fourier method for a pulse of 512 samples in an optical fibre"""
    field = tf.complex(1 / tf.cosh(tf.linspace(-10.0, 10.0, 512)), 0.0)
    dispersion = tf.exp(tf.complex(0.0, -5e-4 * tf.square(np.fft.fftfreq(512, 1 / 512).astype("f"))))
    for gain in gains:
        field *= tf.exp(tf.complex(0.0, 0.01 * gain * tf.square(tf.abs(field))))
        field = tf.signal.ifft(dispersion * tf.signal.fft(field))
    return tf.abs(field)


@program(lambda rng, n: {"targets": rng.uniform(1, 2, (n, 2))}, 1000, "targets", 1e-3)
def inverse_kinematics(targets):
    """Damped least squares for a planar arm of 5 joints"""
    joints, path = tf.fill([5], 0.3), tf.TensorArray(tf.float32, size=tf.shape(targets)[0])
    for t in tf.range(tf.shape(targets)[0]):
        headings = tf.cumsum(joints)
        reach = tf.cumsum(tf.stack([tf.cos(headings), tf.sin(headings)]), 1, reverse=True)
        slopes = tf.stack([-reach[1], reach[0]])
        damped = tf.einsum("ij,kj->ik", slopes, slopes) + 4 * tf.eye(2)
        pull = tf.linalg.solve(damped, (targets[t] - reach[:, 0])[:, None])
        joints = 0.99 * joints + tf.einsum("ij->j", slopes * pull)
        path = path.write(t, joints)
    return path.stack()


@program(lambda rng, n: {"depths": rng.uniform(0.02, 0.2, (n, 2))}, 200, "depths", 1e-3)
def thin_films(depths):
    """The reflection of a stack of absorbing layers at 64 wavelengths, with complex roots and tangents"""
    waves = tf.complex(tf.linspace(8.0, 16.0, 64), 0.0)
    admittance = tf.ones(64, tf.complex64)
    for depth in depths:
        index = tf.sqrt(tf.complex(2 + 10 * depth[1], -0.2) + 0.001 * waves**2)
        turn = 1j * tf.tan(index * waves * tf.complex(depth[0], 0.0))
        admittance = index * (admittance + index * turn) / (index + admittance * turn)
    return tf.abs((1 - admittance) / (1 + admittance))


@program(lambda rng, n: {"words": rng.integers(0, 2**31, (n, 16))}, 5000, "words", 0)
def parity_scrambler(words):
    """16 shift registers with parity feedback"""
    registers, out = tf.range(1, 17), tf.TensorArray(tf.int32, size=tf.shape(words)[0])
    for t in tf.range(tf.shape(words)[0]):
        parity = tf.cast(tf.raw_ops.PopulationCount(x=registers & 0x4000_0057), tf.int32) & 1
        registers = tf.bitwise.left_shift(registers & 0x3FFF_FFFF, 1) | parity
        out = out.write(t, words[t] ^ registers)
    return out.stack()


def spoken_digits(rng: np.random.Generator, steps: int) -> dict[str, np.ndarray]:
    return {"frames": rng.normal(size=(steps, 2, 24)), "mix": rng.normal(0, 0.04, (152, 128))}


@program(spoken_digits, 400, "frames", 1e-3)
def reservoir_gradient(frames, mix):
    """The weight gradient of a plain recurrent cell of 128 units, on a batch of 2"""
    with tf.GradientTape() as tape:
        tape.watch(mix)
        state, loss = tf.zeros([2, 128]), 0.0
        for t in tf.range(tf.shape(frames)[0]):
            state = tf.tanh(tf.concat([frames[t], state], 1) @ mix)
            loss += tf.reduce_sum(tf.square(state[:, :4]))
    return tape.gradient(loss, mix)
