#!/usr/bin/env python3
"""Times loops under tf.function, XLA, JAX and tensorspool, and prints Markdown tables.

Every result is first compared with tf.function's. A time is the quickest of many calls. XLA and JAX are
measured with each of two settings, and keep their better time. tensorspool starts from an empty cache.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import report
from measure import Timing, measure_all

# Makes one kernel of a loop of any size, where XLA would otherwise dispatch each op of each step.
WHOLE_LOOPS = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
    " --xla_cpu_prefer_vector_width=512"
)
# XLA reads its flags once, so each entry gets a process.
ROUNDS = [("", ["graph", "spool", "unknown", "spool-xla", "xla", "jax"]), (WHOLE_LOOPS, ["xla", "jax"])]


def agree(found: list[np.ndarray], expected: list[np.ndarray], tolerance: float) -> bool:
    return len(found) == len(expected) and all(
        x.shape == y.shape and np.allclose(x, y, rtol=0, atol=tolerance * np.abs(y).max(initial=0))
        for x, y in zip(found, expected, strict=True)
    )


def measure_rounds(tolerances: dict[str, float], scale: float, seconds: float) -> dict[str, report.Row]:
    rows: dict[str, report.Row] = {name: {} for name in tolerances}
    for flags, modes in ROUNDS:
        print(f"Measuring {', '.join(modes)}...", file=sys.stderr)
        os.environ["XLA_FLAGS"] = flags
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            timings = process.submit(measure_all, modes, list(rows), scale, seconds).result()
        for (name, mode), timing in timings.items():
            row = rows[name]
            expected = row.get("graph", timing).results
            if not timing.failure and not agree(timing.results, expected, tolerances[name]):
                if mode not in ("xla", "jax"):
                    sys.exit(f"tensorspool's result for {name} differs from tf.function's")
                timing = Timing(failure="wrong")
            if mode not in row or timing.seconds < row[mode].seconds:
                row[mode] = timing
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="WORDS", help="programs whose name has one of a,b,...")
    parser.add_argument("--batches", action="store_true", help="the loops over batches, not the others")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of steps")
    parser.add_argument("--seconds", type=float, default=0.15, help="how long each measurement repeats")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="where to write a chart")
    options = parser.parse_args()

    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
    from catalogue import BATCHED, PROGRAMS

    names = [name for name in PROGRAMS if (name in BATCHED) == options.batches]
    chosen = {name: PROGRAMS[name] for name in names if any(word in name for word in options.k.split(","))}
    if not chosen:
        parser.error(f"-k matches none of {', '.join(names)}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENSORSPOOL_CACHE_DIR"] = cache
        rows = measure_rounds(
            {name: p.tolerance for name, p in chosen.items()}, options.scale, options.seconds
        )
    print(report.markdown(rows, "loops over batches" if options.batches else "loops"))
    for name, program in chosen.items():
        print(f"- `{name}`: {program.function.__doc__}.")
    if options.chart:
        options.chart.write_text(report.chart(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
