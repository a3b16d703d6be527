"""Runs what `Function.export` wrote, on any device of JAX's. Needs only JAX and NumPy, so it may be copied.

An export is a folder. Its `manifest.json` has these fields:

    format, version   "tensorspool export", 1
    program, values   Files, each named after its SHA-256: portable StableHLO, and the little-endian elements
                      of the operands that are not inputs, one after another.
    operands          What the program takes: each an input, a variable or a constant, with its dtype and
                      shape. If it `draws`, an int64 vector follows: a seed, and a position for each of its
                      `streams`.
    results           Each has so many `outputs` of the program, and so many `numbers` of the header.
    questions         What each of the header's next numbers reports on.
    checks            The ways in which a run can fail, with TensorFlow's code and the user's line. After one
                      that `stores`, the results that are variables hold the updates that came before it.

The program's first output is the header. `include/tensorspool/Xla/Bufferize.h` gives the layout of both.
"""

import hashlib
import json
import math
import os
import pathlib
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

FORMAT, VERSION = "tensorspool export", 1
MANIFEST = "manifest.json"
FILE_NAME = re.compile(r"(?:program|values)-([0-9a-f]{16})\.bin")


class ProgramError(ValueError):
    """The program refused its inputs. `code` is TensorFlow's: 3 is InvalidArgument, and 8 an overflow."""

    def __init__(self, message: str, code: int = 3) -> None:
        super().__init__(message)
        self.code = code


class TensorSpec(NamedTuple):
    """In `shape`, None is an unknown size. A `shape` of None is an unknown rank, or stands for an array."""

    tensor: str
    dtype: np.dtype
    shape: tuple[int | None, ...] | None


def decode_status(status: Any) -> tuple[Any, Any]:
    """The check that failed, or -1, and the number that it reports. Takes an int or a tensor."""
    return abs(status) // 2**32 - 1, abs(status) % 2**32 - 2**31


def is_export(path: str | os.PathLike[str]) -> bool:
    try:
        with open(pathlib.Path(path, MANIFEST), "rb") as file:
            return FORMAT.encode() in file.read(100)
    except OSError:
        return False


def import_jax() -> Any:
    try:
        import jax
    except ModuleNotFoundError as error:
        error.msg += ". An exported program runs through JAX: pip install 'tensorspool[jax]'"
        raise
    return jax


class Compiled:
    """StableHLO, compiled for one device."""

    def __init__(self, program: bytes, device: Any) -> None:
        from jax.extend.backend import get_compile_options
        from jaxlib.xla_client import DeviceList

        options = get_compile_options(1, 1, device_assignment=np.array([[device]]))
        self.executable = device.client.compile_and_load(program, DeviceList((device,)), options)

    def __call__(self, operands: Sequence[Any]) -> list[Any]:
        outputs = self.executable.execute_sharded(list(operands)).disassemble_into_single_device_arrays()
        return [shards[0] for shards in outputs]


def _read(folder: pathlib.Path, name: str) -> bytes:
    if not (match := FILE_NAME.fullmatch(name)):
        raise ValueError(f"'{folder / MANIFEST}' names {name!r}, which is not a file of an export")
    content = (folder / name).read_bytes()
    if not hashlib.sha256(content).hexdigest().startswith(match[1]):
        raise ValueError(f"'{folder / name}' is cut or corrupt")
    return content


def _describe(entry: dict[str, Any]) -> TensorSpec:
    return TensorSpec(
        entry["name"], np.dtype(entry["dtype"]), None if entry["shape"] is None else tuple(entry["shape"])
    )


def _convert(spec: TensorSpec, value: Any) -> Any:
    """An array must have the dtype already. Python's numbers and lists take it if they fit."""
    array = value if hasattr(value, "dtype") else np.asarray(value)
    if array is not value:
        widest = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(spec.dtype.kind, "biuf")
        if array.size == 0 or array.dtype.kind in widest:
            converted = array.astype(spec.dtype)
            if spec.dtype.kind in "iu" and not np.array_equal(converted, array):
                raise ValueError(f"The input '{spec.tensor}' has a number that {spec.dtype} cannot hold")
            array = converted
    elif isinstance(array, np.ndarray) and not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype != spec.dtype:
        raise ValueError(f"The input '{spec.tensor}' must have dtype {spec.dtype}, but has {array.dtype}")
    if array.shape != spec.shape:
        raise ValueError(
            f"The input '{spec.tensor}' must have shape {spec.shape}, as exported, but has {array.shape}"
        )
    return array


def _cut(array: Any, sizes: Sequence[int]) -> np.ndarray:
    return np.array(np.asarray(array)[tuple(map(slice, sizes))])


class ExportedModel:
    """Call it with NumPy arrays by parameter name, and get a dict of them. Variables keep their state.

    Attributes:
        inputs: The `tensor`, `dtype` and `shape` of each input, by name.
        outputs: The same of each output.
    """

    def __init__(self, path: str | os.PathLike[str], device: Any = None) -> None:
        self._jax = jax = import_jax()
        self.device = device or jax.config.jax_default_device or jax.devices()[0]
        if isinstance(self.device, str):
            self.device = jax.devices(self.device)[0]
        folder = pathlib.Path(path)
        try:
            self._open(folder, json.loads((folder / MANIFEST).read_bytes()))
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise ValueError(f"'{folder / MANIFEST}' is cut or corrupt: {error!r}") from None
        self._lock = threading.Lock()
        self._compiled: Compiled | None = None
        self._positions: list[int] = []
        self.reset()

    def _open(self, folder: pathlib.Path, manifest: dict[str, Any]) -> None:
        if (manifest["format"], manifest["version"]) != (FORMAT, VERSION):
            raise ValueError(
                f"'{folder}' has version {manifest['version']}, and this tensorspool opens version {VERSION}"
            )
        self._program, values = _read(folder, manifest["program"]), _read(folder, manifest["values"])
        self._operands, self._results = manifest["operands"], manifest["results"]
        self._checks, self._questions = manifest["checks"], manifest["questions"]
        self._draws, self._streams = manifest["draws"], manifest["streams"]
        self.inputs = {each["name"]: _describe(each) for each in self._operands if each["kind"] == "input"}
        self.outputs = {each["name"]: _describe(each) for each in self._results if "name" in each}
        self._saved, offset = {}, 0
        for index, each in enumerate(self._operands):
            if each["kind"] != "input":
                array = np.frombuffer(values, each["dtype"], math.prod(each["shape"]), offset)
                self._saved[index], offset = self._place(array.reshape(each["shape"])), offset + array.nbytes

    def __call__(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, (kind, outputs, numbers) in self.run(self.place(feeds, **named)).items():
            if kind == "tensor":
                values[name] = _cut(outputs[0], numbers)
            else:  # An array becomes a list, with None for each element that is unset.
                rows, table = map(np.asarray, outputs or ([], np.zeros((numbers[0], 1))))
                values[name] = [
                    _cut(rows[i], table[i, 1:].tolist()) if table[i, 0] else None for i in range(numbers[0])
                ]
        return values

    def place(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        """Checks the inputs, and puts them on the device."""
        expected = f"The model's inputs are {list(self.inputs)}"
        if not isinstance(feeds, Mapping | None):
            raise TypeError(f"Pass inputs by name, or in a dict. {expected}")
        given = {**(feeds or {}), **named}
        if twice := [name for name in named if name in (feeds or {})]:
            raise ValueError(f"The input {twice[0]!r} is given twice")
        if unknown := [name for name in given if name not in self.inputs]:
            raise ValueError(f"There is no input {unknown[0]!r}. {expected}")
        if missing := [name for name in self.inputs if name not in given]:
            raise ValueError(f"No value is given for {missing}. {expected}")
        return {name: self._place(_convert(spec, given[name])) for name, spec in self.inputs.items()}

    def run(self, placed: Mapping[str, Any]) -> dict[str, tuple[str, list[Any], list[int]]]:
        """Gives each result's kind, padded outputs and numbers. Only the header leaves the device."""
        with self._lock, self._jax.enable_x64(True):
            operands = [
                placed[each["name"]] if each["kind"] == "input" else self._state[index]
                for index, each in enumerate(self._operands)
            ]
            if self._draws:
                operands.append(
                    self._place(
                        np.array([int.from_bytes(os.urandom(8), signed=True), *self._positions], np.int64)
                    )
                )
            first, *outputs = self.compiled()(operands)
            status, *header = np.asarray(first).tolist()
            failed, number = decode_status(status)
            error = self._error(self._checks[failed], number, header) if status else None
            if error and not self._checks[failed].get("stores"):
                raise error
            results = {}
            for result in self._results:
                own, outputs = outputs[: result["outputs"]], outputs[result["outputs"] :]
                numbers, header = header[: result["numbers"]], header[result["numbers"] :]
                if "name" in result:
                    results[result["name"]] = result["kind"], own, numbers
                elif result["kind"] == "increment":
                    self._state[result["operand"]] = sum(own, self._state[result["operand"]])
                else:
                    self._state[result["operand"]] = own[0]
            self._positions = [
                at + moved for at, moved in zip(self._positions, header[len(self._questions) :], strict=True)
            ]
            if error:
                raise error
            return results

    def compiled(self) -> Compiled:
        """The first use compiles."""
        self._compiled = self._compiled or Compiled(self._program, self.device)
        return self._compiled

    def reset(self) -> None:
        """Gives the variables their saved values again, and restarts the random ops that have seeds."""
        with self._lock:
            self._state, self._positions = dict(self._saved), [0] * self._streams

    def __repr__(self) -> str:
        return f"<tensorspool model {list(self.inputs)} -> {list(self.outputs)}>"

    def _place(self, array: Any) -> Any:
        with self._jax.enable_x64(True):
            return self._jax.device_put(array, self.device)

    def _error(self, check: dict[str, Any], number: int, header: list[int]) -> ProgramError:
        message, code = check["message"].replace("{}", str(number), 1), check["code"]
        if check["kind"] == "bound":
            answers = header[sum(result["numbers"] for result in self._results) :]
            needed = max(
                number,
                *(answer for answer, kind in zip(answers, self._questions, strict=False) if kind == "bound"),
            )
            code = 8
            message = (
                f"These inputs need room for at least {needed} elements, which is more than was exported. "
                f"Export with capacity={needed} or more, or with these inputs as the arguments."
            )
        elif check["kind"] == "pin":
            code = 12
            message = (
                f"These inputs give an op the size {number}, and it was exported for another. "
                "Export with these inputs as the arguments."
            )
        elif check["kind"] == "refusal":
            message = f"XLA cannot run an op on these inputs, because {message}"
        return ProgramError(f"{message}\n  {check['place']}", code)


def load(path: str | os.PathLike[str], device: Any = None) -> ExportedModel:
    """`device` is one of JAX's. Nothing is compiled or run until the first call."""
    return ExportedModel(path, device)
