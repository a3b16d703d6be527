"""Differentiates millions of steps of a driven string by its stiffness, in 128 MiB.

The whole tape would take 100 GB. `gradient_memory` keeps the string's state now and then, and computes
the steps between again. A finite difference checks the result.
"""

import argparse
import math
import os
import re
import resource
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

import tensorspool

BEADS, DT = 2048, 0.05
PLACES = np.linspace(0, 2 * np.pi, BEADS, endpoint=False)
DRIVE = tf.constant(0.02 * np.sin(200 * PLACES))


def mean_motion(stiffness, steps):
    """A ring of beads, joined by springs that harden as they stretch."""
    x = v = tf.zeros(BEADS, tf.float64)
    total = tf.zeros([], tf.float64)
    for step in tf.range(steps):
        stretch = tf.roll(x, -1, 0) - x
        tension = stiffness * (stretch + stretch * stretch * stretch)
        push = DRIVE * tf.sin(0.5 * DT * tf.cast(step, tf.float64))
        v += DT * (tension - tf.roll(tension, 1, 0) - 0.05 * v + push)
        x += DT * v
        total += tf.reduce_mean(v * v)
    return total / tf.cast(steps, tf.float64)


def slope(stiffness, steps):
    with tf.GradientTape() as tape:
        tape.watch(stiffness)
        motion = mean_motion(stiffness, steps)
    return tape.gradient(motion, stiffness)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--gigabytes", type=float, default=100, help="run for as many steps as fill such a tape"
    )
    parser.add_argument("--mebibytes", type=int, default=128, help="the limit")
    args = parser.parse_args()
    stiffness = tf.constant(1 + 0.1 * np.cos(PLACES))

    limited = tensorspool.function(slope, gradient_memory=args.mebibytes << 20)
    report = str(limited.explain(stiffness, tf.TensorSpec([], tf.int32)))
    step_bytes = int(re.search(r"each iteration keeps ([\d,]+)", report)[1].replace(",", ""))
    steps = tf.constant(math.ceil(args.gigabytes * 1e9 / step_bytes))
    print(f"{report}\n\n{int(steps):,} steps, whose whole tape would take {args.gigabytes:g} GB")

    start = time.perf_counter()
    gradient = limited(stiffness, steps)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{time.perf_counter() - start:.1f} s; the process, with TensorFlow, peaked at {peak / 1e9:.2f} GB")

    direction, forward, h = 1 + np.sin(3 * PLACES), tensorspool.function(mean_motion), 1e-6
    difference = forward(stiffness + h * direction, steps) - forward(stiffness - h * direction, steps)
    print(f"gradient along a direction: {np.dot(gradient, direction):.8g}")
    print(f"finite difference: {difference / (2 * h):.8g}")


if __name__ == "__main__":
    main()
