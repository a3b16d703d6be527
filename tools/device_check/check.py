#!/usr/bin/env python3
"""Checks the programs beside this file against TensorFlow's results, on JAX's default device, and times them.

`record.py` makes the folder. Each line has the verdict, the times of the exported program and of its rivals
with inputs on the device already, and how many copies of a whole buffer XLA has left in its loops.
"""

import argparse
import importlib
import json
import math
import pathlib
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import loader
import numpy as np


def difference(got: np.ndarray, want: np.ndarray, tolerance: float) -> str:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
    if want.dtype.kind in "biu":
        return "" if np.array_equal(got, want) else "integers differ"
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    is_close = np.allclose(got, want, tolerance, tolerance * scale, equal_nan=True)
    return "" if is_close else f"values differ by {np.abs(got - want).max():.3g} of {scale:.3g}"


def problem(model: Any, inputs: dict[str, Any], wanted: list[np.ndarray], call: dict[str, Any]) -> str:
    try:
        results = list(model(inputs).values())
    except loader.ProgramError as error:
        return "" if error.code == call.get("error") else f"raised {str(error).splitlines()[0]}"
    if "error" in call:
        return "gave a value where TensorFlow raises"
    if [len(result) if isinstance(result, list) else None for result in results] != call["lengths"]:
        return "the number of results, or of an array's elements, differs"
    got = [leaf for result in results for leaf in (result if isinstance(result, list) else [result])]
    pairs = [
        (ours, theirs) for ours, theirs in zip(got, wanted, strict=True) if ours is not None or theirs.any()
    ]
    return next(
        filter(None, (difference(np.asarray(ours), theirs, call["tolerance"]) for ours, theirs in pairs)), ""
    )


def buffer_copies(hlo: str) -> int:
    """In the loops of optimised HLO, the copies that have the shape of a buffer that is updated in part."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%?([\w.-]+) [^\n]*\{\n(.*?)^\}", hlo, re.M | re.S))
    inside, pending = set(), re.findall(r"body=%?([\w.-]+)", hlo)
    while pending:
        if (name := pending.pop()) not in inside:
            inside.add(name)
            pending += [word for word in re.findall(r"[\w.-]+", bodies[name]) if word in bodies]
    text = "".join(bodies[name] for name in inside)
    buffers = set(re.findall(r"= (\w+\[[\d,]*\])\S* dynamic-update-slice\(", text))
    return sum(shape in buffers for shape in re.findall(r"= (\w+\[[\d,]*\])\S* copy\(", text))


def best_times(calls: dict[str, Callable[[], Any]], seconds: float) -> dict[str, float]:
    """They take turns, so that a busy machine slows them alike. The first turn compiles."""
    best, end = dict.fromkeys(calls, math.inf), math.inf
    while time.perf_counter() < end:
        for name, call in calls.items():
            start = time.perf_counter()
            jax.block_until_ready(call())
            best[name] = min(best[name], time.perf_counter() - start)
        end = min(end, time.perf_counter() + seconds)
    return best


def timings(
    folder: pathlib.Path, model: Any, inputs: dict[str, Any], call: dict[str, Any], seconds: float
) -> dict[str, float]:
    placed = model.place(inputs)
    calls = {"exported": lambda: [outputs for _, outputs, _ in model.run(placed).values()]}
    module, _, name = call.get("rival", "").partition(".")
    if module and (rival := getattr(importlib.import_module(module), name, None)):
        jitted = jax.jit(rival)
        calls["jax"] = lambda: jitted(**placed)
    if (file := folder / "jit_compile.bin").exists():
        try:
            lowered = loader.Compiled(file.read_bytes(), model.device)
            first = lowered(list(placed.values()))
            # A growing array comes out cut short, after less work.
            if [np.shape(output) for output in first] == [
                np.shape(result) for result in model(inputs).values()
            ]:
                calls["jit_compile"] = lambda: lowered(list(placed.values()))
        except jax.errors.JaxRuntimeError as error:
            print(f"{folder.name}: jit_compile's program does not run: {str(error).splitlines()[0][:200]}")
    return best_times(calls, seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only names that hold one of these comma-separated texts")
    parser.add_argument("--seconds", type=float, default=0.5, help="for timing each program; 0 times none")
    args = parser.parse_args()
    folders = sorted((pathlib.Path(__file__).parent / "programs").iterdir())
    folders = [folder for folder in folders if any(text in folder.name for text in args.k.split(","))]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    failures, ratios = 0, {"jax": [], "jit_compile": []}
    for folder in folders:
        call = json.loads((folder / "call.json").read_text())
        with np.load(folder / "arrays.npz") as stored:
            arrays = {name: stored[name].view(dtype) for name, dtype in call["dtypes"].items()}
        inputs = {
            name.removeprefix("input "): array for name, array in arrays.items() if name.startswith("input ")
        }
        model = loader.load(folder)
        try:
            found = problem(
                model, inputs, [array for name, array in arrays.items() if name.startswith("output ")], call
            )
        except jax.errors.JaxRuntimeError as error:
            found = str(error).splitlines()[0]
        failures += bool(found)
        if not found and "error" not in call:
            times = timings(folder, model, inputs, call, args.seconds) if args.seconds else {}
            for rival in ratios.keys() & times.keys():
                ratios[rival].append(times["exported"] / times[rival])
            copies = buffer_copies(model.compiled().executable.hlo_modules()[0].to_string())
            notes = [
                *(f"{name} {1e3 * seconds:.3f} ms" for name, seconds in times.items()),
                f"{copies} copies",
            ]
        else:
            notes = [found or "raises as TensorFlow does"]
        print(f"{'FAIL' if found else 'ok':4} {folder.name:64} {', '.join(notes)}", flush=True)
    for rival, each in ratios.items():
        if each:
            print(f"Against {rival}: {math.exp(np.mean(np.log(each))):.2f} (geometric mean of {len(each)})")
    print(f"{len(folders) - failures}/{len(folders)} right")
    return 1 if failures or not folders else 0


if __name__ == "__main__":
    sys.exit(main())
