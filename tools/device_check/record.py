#!/usr/bin/env python3
"""Writes a folder of exported programs, with TensorFlow's results and a `check.py` to run them."""

import argparse
import contextlib
import functools
import importlib
import json
import pathlib
import shutil
import sys
from collections.abc import Callable
from typing import Any

import batched
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

import tensorspool
from tensorspool import _exported
from tensorspool._tensorflow import _xla_export

HERE = pathlib.Path(__file__).resolve().parent
BENCHMARKS = HERE.parents[1] / "benchmarks"


def as_arrays(results: Any) -> list[Any]:
    """In the order of an export's outputs."""
    leaves = [leaf for leaf in tf.nest.flatten(results, expand_composites=True) if leaf is not None]
    return [
        [leaf.read(i).numpy() for i in range(leaf.size())]
        if isinstance(leaf, tf.TensorArray)
        else tf.convert_to_tensor(leaf).numpy()
        for leaf in leaves
    ]


def save(folder: pathlib.Path, inputs: dict[str, Any], outcome: Any, **facts: Any) -> None:
    """The outcome is results, or an error."""
    arrays = {f"input {name}": value for name, value in inputs.items()}
    if isinstance(outcome, tf.errors.OpError):
        facts["error"] = outcome.error_code
    else:
        results = as_arrays(outcome)
        facts["lengths"] = [len(result) if isinstance(result, list) else None for result in results]
        arrays |= {f"output {index}": leaf for index, leaf in enumerate(tf.nest.flatten(results))}
    facts["dtypes"] = {name: np.asarray(array).dtype.name for name, array in arrays.items()}
    np.savez_compressed(folder / "arrays.npz", **arrays)
    (folder / "call.json").write_text(json.dumps(facts))


def record_loop(
    folder: pathlib.Path, fn: Callable[..., Any], inputs: dict[str, Any], tolerance: float, rival: str
) -> None:
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    tensorspool.function(fn, backend="xla").export(folder, **tensors)
    save(folder, inputs, tf.function(fn)(**tensors), tolerance=tolerance, rival=rival)
    specs = {name: tf.TensorSpec.from_tensor(tensor) for name, tensor in tensors.items()}
    # XLA refuses some of the loops. With specs, it cannot make a constant of an input.
    with contextlib.suppress(ValueError, tf.errors.OpError):
        ordered = [specs[name] for name in _exported.load(folder).inputs]
        lowered = tf.function(fn, jit_compile=True).experimental_get_compiler_ir(*ordered)(
            "stablehlo_serialized"
        )
        (folder / "jit_compile.bin").write_bytes(_xla_export.portable(lowered))


class Recorder:
    """Stands in for `tf.function` in a case, and records its first eager call and its first that raises."""

    def __init__(self, folder: pathlib.Path, case: Any) -> None:
        self.folder, self.case, self.tried = folder, case, set[str]()

    def __call__(self, fn: Callable[..., Any] | None = None, **options: Any) -> Any:
        if fn is None:
            return functools.partial(self, **options)
        reference = fn if self.case.reference == "eager" else tf.function(fn, **options)

        @tf.autograph.experimental.do_not_convert
        def call(*args: Any, **kwargs: Any) -> Any:
            if not tf.executing_eagerly() or record.could_possibly_record():
                return reference(*args, **kwargs)
            inputs = self.export("first", fn, options, args, kwargs)
            name = "first"
            try:
                outcome = reference(*args, **kwargs)
            except tf.errors.OpError as error:
                outcome = error
                if inputs is None:
                    name, inputs = "error", self.export("error", fn, options, args, kwargs)
            if inputs is not None:
                save(self.place(name), inputs, outcome, tolerance=self.case.tolerance)
            if isinstance(outcome, tf.errors.OpError):
                raise outcome
            return outcome

        return call

    def place(self, name: str) -> pathlib.Path:
        return self.folder / (self.case.name if name == "first" else f"{self.case.name}.{name}")

    def export(self, name: str, fn: Any, options: Any, args: Any, kwargs: Any) -> dict[str, Any] | None:
        if name in self.tried:
            return None
        self.tried.add(name)
        function = tensorspool.function(fn, backend="xla", **options)
        try:
            function.export(self.place(name), *args, **kwargs)
        except tensorspool.UnsupportedError as error:
            print(f"{self.case.name} does not export: {str(error).splitlines()[0]}")
            return None
        named = _xla_export.named_inputs(
            function, function.get_concrete_function(*args, **kwargs), args, kwargs
        )
        wanted = _exported.load(self.place(name)).inputs
        return {key: tensor.numpy() for key, tensor in named if key in wanted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path, help="where to write; must not exist")
    parser.add_argument(
        "--cases", type=pathlib.Path, help="also export these, which a harness.py in its parent registers"
    )
    parser.add_argument("-k", default="", help="only names that hold one of these comma-separated texts")
    args = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return any(text in name for text in args.k.split(","))

    if args.folder.exists():
        parser.error(f"'{args.folder}' exists")
    programs = args.folder / "programs"
    programs.mkdir(parents=True)
    for file in HERE / "check.py", HERE / "batched_jax.py", BENCHMARKS / "programs_jax.py":
        shutil.copy(file, args.folder)
    shutil.copy(_exported.__file__, args.folder / "loader.py")

    for name, inputs in batched.inputs().items():
        if is_wanted(f"batched.{name}"):
            record_loop(
                programs / f"batched.{name}", getattr(batched, name), inputs, 1e-3, f"batched_jax.{name}"
            )
    sys.path.append(str(BENCHMARKS))
    for name, program in importlib.import_module("programs").PROGRAMS.items():
        if is_wanted(f"benchmark.{name}"):
            inputs = program.inputs(scale=1)
            record_loop(
                programs / f"benchmark.{name}",
                program.function,
                inputs,
                program.tolerance,
                f"programs_jax.{name}",
            )
    if args.cases:
        sys.dont_write_bytecode = True
        sys.path += [str(args.cases), str(args.cases.parent)]
        for file in sorted(args.cases.glob("*.py")):
            importlib.import_module(file.stem)
        for case in importlib.import_module("harness").CASES:
            if is_wanted(case.name):
                with contextlib.suppress(case.raises or ()):
                    case.run(Recorder(programs, case))


if __name__ == "__main__":
    main()
