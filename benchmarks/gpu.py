#!/usr/bin/env python3
"""Times the loops over batches on an NVIDIA GPU, beside JAX and our CPU code. Prints a Markdown table.

    gpu.py save FOLDER    # Needs TensorFlow.
    gpu.py time FOLDER    # Needs a GPU and JAX for CUDA, and no TensorFlow.

Inputs and results stay on the GPU. Every result is first compared with that of the CPU.
"""

import argparse
import functools
import os
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from report import table

import tensorspool

os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", NVIDIA_TF32_OVERRIDE="0")

#: Of each loop, the input that has the batch as an axis, and that axis.
BATCHES = {
    "epidemic_sweep": ("rates", 0),
    "filter_bank": ("angles", 0),
    "markov_likelihoods": ("symbols", 1),
    "projectiles": ("launches", 0),
    "volatility_gradient": ("returns", 1),
}
COPIES = 1, 32


def enlarged(folder: Path, name: str, copies: int) -> dict[str, np.ndarray]:
    inputs, (key, axis) = dict(np.load(folder / f"{name}.npz")), BATCHES[name]
    return inputs | {key: np.concatenate([inputs[key]] * copies, axis)}


def save(folder: Path) -> None:
    import catalogue
    import tensorflow as tf

    folder.mkdir(parents=True)
    for name in BATCHES:
        program = catalogue.PROGRAMS[name]
        np.savez(folder / f"{name}.npz", **program.inputs(1))
        for copies in COPIES:
            specs = [
                tf.TensorSpec(x.shape, x.dtype, key) for key, x in enlarged(folder, name, copies).items()
            ]
            tf.saved_model.save(
                tf.Module(), folder / f"{name}_{copies}", tf.function(program.function, input_signature=specs)
            )


def milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=30))


def compare(folder: Path, name: str, copies: int) -> list[str]:
    import jax
    import programs_jax

    inputs = enlarged(folder, name, copies)
    placed = {key: jax.device_put(x) for key, x in inputs.items()}
    on_cpu = functools.partial(tensorspool.load(folder / f"{name}_{copies}"), inputs)
    on_gpu = functools.partial(tensorspool.load(folder / f"{name}_{copies}", device="cuda"), placed)
    twin = jax.jit(getattr(programs_jax, name))
    for key, expected in on_cpu().items():
        np.testing.assert_allclose(on_gpu()[key], expected, atol=1e-3 * np.abs(expected).max())
    peer = milliseconds(lambda: jax.block_until_ready(twin(**placed)))
    ours, cpu = milliseconds(on_gpu), milliseconds(on_cpu)
    key, axis = BATCHES[name]
    return [
        f"`{name}`",
        f"{inputs[key].shape[axis]:,}",
        *(f"{x:.3g}" for x in (cpu, peer, ours, peer / ours)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["save", "time"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if options.step == "save":
        return save(options.folder)
    rows = [compare(options.folder, name, copies) for name in BATCHES for copies in COPIES]
    print(
        table(
            [
                "Milliseconds for a call",
                "Rows",
                "Our CPU code",
                "JAX on the GPU",
                '`device="cuda"`',
                "Speed-up over JAX",
            ],
            rows,
        )
    )


if __name__ == "__main__":
    main()
