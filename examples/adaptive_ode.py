"""Integrates a spacecraft's closed orbit around the Earth and the Moon, with steps that adapt to the motion.

The number of steps is known only at the end, so each accepted one is appended to a growing tf.TensorArray.
The same function runs under plain TensorFlow, under XLA and under tensorspool.
"""

import argparse
import os
import timeit
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

import tensorspool

# Arenstorf's orbit: the Moon's share of the mass, then x, y and their velocities, and the period.
MOON = 0.012277471
START = [0.994, 0.0, 0.0, -2.00158510637908252]
PERIOD = 17.0652165601579626


def slope(state):
    x, y, vx, vy = tf.unstack(state)

    def pull(mass, centre):
        square = (x - centre) ** 2 + y**2
        return mass / (square * tf.sqrt(square))

    earth, moon = pull(1 - MOON, -MOON), pull(MOON, 1 - MOON)
    ax = x + 2 * vy - earth * (x + MOON) - moon * (x - 1 + MOON)
    return tf.stack([vx, vy, ax, y - 2 * vx - (earth + moon) * y])


def solve(state, end, tolerance):
    """The state after each step of the Bogacki-Shampine method."""
    path = tf.TensorArray(tf.float64, size=0, dynamic_size=True)
    t, h = tf.constant(0, tf.float64), tf.constant(1e-3, tf.float64)
    k1 = slope(state)
    while t < end:
        h = tf.minimum(h, end - t)
        k2 = slope(state + h / 2 * k1)
        k3 = slope(state + 3 * h / 4 * k2)
        candidate = state + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
        k4 = slope(candidate)
        error = tf.norm(h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4)) / tolerance
        if error <= 1:
            t, state, k1 = t + h, candidate, k4
            path = path.write(path.size(), state)
        h *= tf.clip_by_value(0.9 * error ** (-1 / 3), 0.2, 5.0)
    return path.stack()


def plot(path):
    """The orbit as SVG, with a dot at every twentieth step."""
    points = 180 * path[:, :2] * [1, -1]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="1.5" fill="#0072b2"/>' for x, y in points[::20])
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="-250 -230 460 460" width="460" height="460">
<polyline points="{line}" fill="none" stroke="#56b4e9"/>{dots}
<circle cx="{-180 * MOON}" r="8" fill="#009e73"/><circle cx="{180 * (1 - MOON)}" r="3" fill="#888"/>
</svg>
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="where to draw the orbit")
    options = parser.parse_args()

    arguments = [tf.constant(value, tf.float64) for value in (START, PERIOD, 1e-8)]
    solvers = {
        "tf.function": tf.function(solve),
        "XLA": tf.function(solve, jit_compile=True),
        "tensorspool": tensorspool.function(solve, fallback=False),
    }
    print("One period of an orbit around the Earth and the Moon, which should end where it began.\n")
    print(f"{'':12}{'steps':>7}{'final x':>12}{'final y':>12}{'time':>13}")
    paths, seconds = {}, {}
    for name, solver in solvers.items():
        try:
            path = paths[name] = solver(*arguments).numpy()
        except tf.errors.OpError as error:
            if name != "XLA":
                raise
            print(f"{name:12}  refuses the program with {type(error).__name__}")
            continue
        seconds[name] = min(timeit.repeat(lambda run=solver: run(*arguments), number=1, repeat=5))
        x, y = (f"{value:.6f}" for value in path[-1, :2]) if len(path) else "--"
        expected = paths["tf.function"]
        right = path.shape == expected.shape and np.allclose(path, expected, atol=1e-4)
        remark = "" if right else "   wrong result"
        print(f"{name:12}{len(path):7}{x:>12}{y:>12}{seconds[name] * 1e3:10.2f} ms{remark}")
    gain = seconds["tf.function"] / seconds["tensorspool"]
    print(f"\ntensorspool ran {gain:.0f} times as fast as tf.function.")
    if options.plot:
        options.plot.write_text(plot(paths["tensorspool"]))


if __name__ == "__main__":
    main()
