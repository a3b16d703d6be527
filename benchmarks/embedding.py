"""Times two loops from each place where a compiled function can be called, beside plain `tf.function`.

python benchmarks/embedding.py [--min-speedup 30]
"""

import argparse
import functools
import sys
import timeit
from collections.abc import Callable

import numpy as np
import tensorflow as tf

import tensorspool


def low_pass(signal, taps):
    """A second-order recursive filter, one sample per step."""
    out = tf.TensorArray(tf.float32, size=tf.size(signal))
    last, before = 0.0, 0.0
    for i in tf.range(tf.size(signal)):
        last, before = taps[0] * signal[i] + taps[1] * last + taps[2] * before, last
        out = out.write(i, last)
    return out.stack()


def pendulums(pushes, stiffness):
    """Sixteen driven pendulums, with 20 small steps between two pushes."""
    angles = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    angle = speed = tf.zeros_like(stiffness)
    for push in pushes:
        for _ in tf.range(20):
            speed += 0.005 * (push - stiffness * tf.sin(angle) - 0.3 * speed)
            angle += 0.005 * speed
        angles = angles.write(angles.size(), angle)
    return angles.stack()


def directly(loop: Callable) -> Callable:
    return lambda *inputs: tf.reduce_mean(loop(*inputs) ** 2)


def under_tape(loop: Callable) -> Callable:
    def slopes(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = directly(loop)(*inputs)
        return tape.gradient(loss, inputs[-1])

    return slopes


CALLERS = {
    "eager code": directly,
    "outer tf.function": lambda loop: tf.function(directly(loop)),
    "eager tape": under_tape,
    "tape in tf.function": lambda loop: tf.function(under_tape(loop)),
}


def measure(call: Callable) -> tuple[float, np.ndarray]:
    result = call().numpy()
    times = [timeit.timeit(call, number=1)]
    while sum(times) < 0.3:
        times.append(timeit.timeit(call, number=1))
    return min(times), result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--min-speedup", type=float, default=0, help="fail if any row gains less")
    least = parser.parse_args().min_speedup
    rng = np.random.default_rng(0)
    loops = {
        low_pass: (rng.normal(size=5_000), [0.3, 1.1, -0.4]),
        pendulums: (rng.normal(size=(200, 16)), rng.uniform(4, 9, 16)),
    }
    print("| Loop | Called from | tf.function, ms | tensorspool, ms | Speed-up |\n|---|---|--:|--:|--:|")
    speedups = []
    for loop, arrays in loops.items():
        inputs = [tf.constant(array, tf.float32) for array in arrays]
        for place, caller in CALLERS.items():
            (plain, want), (ours, got) = (
                measure(functools.partial(caller(jit(loop)), *inputs))
                for jit in (tf.function, tensorspool.function(fallback=False))
            )
            np.testing.assert_allclose(got, want, atol=1e-3 * np.abs(want).max())
            speedups.append(plain / ours)
            times = f"{plain * 1e3:.2f} | {ours * 1e3:.2f} | {plain / ours:.0f}"
            print(f"| `{loop.__name__}` | {place} | {times} |")
    return int(min(speedups) < least)


if __name__ == "__main__":
    sys.exit(main())
