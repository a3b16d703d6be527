"""Time against memory for a long loop's gradient: `gradient_memory`, `tf.recompute_grad`, `jax.checkpoint`.

The loop is a wave on a grid of 128 x 128. TensorFlow and JAX get it as two nested loops whose inner one is
recomputed, at several inner lengths, and as one plain loop. Each tool has a process of its own, which
compiles all its variants and then runs them from the smallest to the largest. Memory is the rise in peak
resident size since the last was compiled, and time is the better of two calls.
"""

import argparse
import functools
import json
import math
import os
import pathlib
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np

SIZE = 128
MEDIUM = (0.25 + np.random.default_rng(0).normal(0, 0.01, (SIZE, SIZE))).astype(np.float32)
DROP = np.zeros((SIZE, SIZE), np.float32)
DROP[SIZE // 2, SIZE // 2] = 1
INNER_LENGTHS = [64, 512, None]
LIMITS_MIB = [1, 2, 4, 8, 16, 64, None]
COLOURS = {"tensorspool": "#0072b2", "tf.recompute_grad": "#e69f00", "jax.checkpoint": "#009e73"}

Variants = dict[str, Callable[[], Any]]
#: For each variant, its megabytes, its seconds and the size of its gradient.
Results = dict[str, tuple[float, float, float]]


def step(roll: Any, medium: Any, now: Any, before: Any) -> tuple[Any, Any]:
    curvature = roll(now, 1, 0) + roll(now, -1, 0) + roll(now, 1, 1) + roll(now, -1, 1) - 4 * now
    return 1.998 * now - 0.998 * before + medium * curvature, now


def tensorflow_variant(jit: Any, steps: int, inner: int | None) -> Callable[[], Any]:
    import tensorflow as tf

    def repeat(count: Any, body: Any, state: Any) -> Any:
        return tf.while_loop(lambda i, _: i < count, lambda i, old: (i + 1, body(*old)), (0, state))[1]

    def some_steps(count: Any, medium: Any, *state: Any) -> Any:
        return repeat(count, functools.partial(step, tf.roll, medium), state)

    def slope(count: Any) -> Any:
        medium, state = tf.constant(MEDIUM), (tf.constant(DROP),) * 2
        with tf.GradientTape() as tape:
            tape.watch(medium)
            if inner is None:
                now, _ = some_steps(count, medium, *state)
            else:
                block = tf.recompute_grad(functools.partial(some_steps, inner))
                now, _ = repeat(count // inner, lambda *old: tuple(block(medium, *old)), state)
            energy = tf.reduce_sum(now * now)
        return tape.gradient(energy, medium)

    function = jit(slope, autograph=False)
    function(tf.constant(0))
    return lambda: function(tf.constant(steps))


def jax_variant(steps: int, inner: int | None) -> Callable[[], Any]:
    import jax

    def repeat(count: int, body: Any, state: Any) -> Any:
        return jax.lax.scan(lambda old, _: (body(old), None), state, length=count)[0]

    def energy(medium: Any) -> Any:
        block = functools.partial(repeat, inner or steps, lambda old: step(jax.numpy.roll, medium, *old))
        now, _ = repeat(steps // inner, jax.checkpoint(block), (DROP, DROP)) if inner else block((DROP, DROP))
        return (now * now).sum()

    return functools.partial(jax.jit(jax.grad(energy)).lower(MEDIUM).compile(), MEDIUM)


def variants_of(tool: str, steps: int) -> Variants:
    if tool == "tensorspool":
        import tensorspool

        return {
            f"{limit} MiB" if limit else "no limit": tensorflow_variant(
                functools.partial(tensorspool.function, gradient_memory=limit and limit << 20), steps, None
            )
            for limit in LIMITS_MIB
        }
    if tool == "jax.checkpoint":
        make = jax_variant
    else:
        import tensorflow as tf

        make = functools.partial(tensorflow_variant, tf.function)
    return {f"inner {inner}" if inner else "one loop": make(steps, inner) for inner in INNER_LENGTHS}


def megabytes(field: str) -> float:
    lines = pathlib.Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def measure(variants: Variants) -> Results:
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, results = megabytes("VmRSS"), {}
    for name, call in variants.items():
        times = []
        for _ in range(2):
            start = time.perf_counter()
            gradient = np.asarray(call())
            times.append(time.perf_counter() - start)
        results[name] = megabytes("VmHWM") - before, min(times), float(np.linalg.norm(gradient))
    return results


def chart(results: dict[str, Results]) -> str:
    """An SVG plot with two logarithmic axes."""
    logs = {
        tool: [(math.log10(max(size, 1)), math.log10(seconds)) for size, seconds, _ in found.values()]
        for tool, found in results.items()
    }
    sizes, times = zip(*(point for points in logs.values() for point in points), strict=True)
    widest, low, high = math.floor(max(sizes)) + 1, math.floor(min(times)), math.floor(max(times)) + 1
    left, right, top, bottom = 60, 600, 40, 300

    def x(size: float) -> float:
        return round(left + (right - left) * size / widest, 1)

    def y(seconds: float) -> float:
        return round(bottom - (bottom - top) * (seconds - low) / (high - low), 1)

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for power in range(widest + 1):
        parts.append(f'<path d="M{x(power)} {top}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x(power)}" y="{bottom + 18}" text-anchor="middle">{10**power:,} MB</text>')
    for power in range(low, high + 1):
        parts.append(f'<path d="M{left} {y(power)}H{right}" stroke="#ccc"/>')
        parts.append(f'<text x="{left - 8}" y="{y(power) + 4}" text-anchor="end">{10**power:g} s</text>')
    for place, (tool, points) in enumerate(logs.items()):
        colour, path = COLOURS[tool], " ".join(f"{x(size)},{y(seconds)}" for size, seconds in points)
        parts.append(f'<text x="{left + 150 * place}" y="22" fill="{colour}">{tool}</text>')
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [
            f'<circle cx="{x(size)}" cy="{y(seconds)}" r="4" fill="{colour}"/>' for size, seconds in points
        ]
    style = 'width="640" height="330" font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2048, help="a multiple of 512")
    parser.add_argument("--chart", type=pathlib.Path, help="where to write an SVG plot")
    parser.add_argument("--only", choices=COLOURS, help="measure one tool in this process, and print JSON")
    args = parser.parse_args()
    if args.only:
        return print(json.dumps(measure(variants_of(args.only, args.steps))))
    command = [sys.executable, __file__, "--steps", str(args.steps), "--only"]
    results = {tool: json.loads(subprocess.check_output([*command, tool])) for tool in COLOURS}
    sizes = [size for found in results.values() for _, _, size in found.values()]
    np.testing.assert_allclose(sizes, sizes[0], rtol=1e-2)
    print("| Tool | Variant | MB | Seconds |\n|---|---|---:|---:|")
    for tool, found in results.items():
        for name, (size, seconds, _) in found.items():
            print(f"| {tool} | {name} | {size:.0f} | {seconds:.2f} |")
    if args.chart:
        args.chart.write_text(chart(results))
    return None


if __name__ == "__main__":
    main()
