"""`tensorspool.load`, which needs NumPy only."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _core, _exported, _threads
from ._archives import unpacked
from ._errors import UnsupportedError, is_made_up
from ._gpu_arrays import GpuArray, borrow, is_on_gpu
from ._settings import checked_device

#: By TensorFlow's status code.
_ERROR_TYPES: dict[int, type[Exception]] = {
    3: ValueError,
    5: FileNotFoundError,
    8: MemoryError,
    11: ValueError,
    12: UnsupportedError,
    15: ValueError,
}


def unsupported_ops(error: _core.UnsupportedOps) -> list[str]:
    """A line for each kind of op."""
    nodes: dict[str, list[str]] = {}
    for op, node, _ in error.args[2]:
        nodes.setdefault(op, []).append(node)
    return [
        f"{op} at '{names[0]}'" + (f" and {len(names) - 1} more" if names[1:] else "")
        for op, names in sorted(nodes.items())
    ]


def translate(error: _core.Error) -> Exception:
    if isinstance(error, _core.UnsupportedOps):
        ops = "".join(f"\n  {line}" for line in unsupported_ops(error))
        advice = (
            "Save the model with a signature that does without them."
            if all(function for _, _, function in error.args[2])  # Nothing in a function can be fed.
            else "Name inputs that come after them, or outputs that come before them."
        )
        return UnsupportedError(
            f"The model's outputs need ops that tensorspool does not support:{ops}\n{advice}"
        )
    code, message, origins = error.args
    if origins and _ERROR_TYPES.get(code) is FileNotFoundError:  # What an op did not find is no file.
        code = 0
    for op, node, function in origins:
        kind = "node" if is_made_up(op) else op
        message += f"\n  at {kind} '{node}'" + (f" in {function}" if function else "")
    return _ERROR_TYPES.get(code, RuntimeError)(message)


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except _core.Error as error:
        raise translate(error) from None


class TensorSpec(NamedTuple):
    """An input or output. In `shape`, None is an unknown size; a `shape` of None is an unknown rank."""

    tensor: str
    dtype: np.dtype
    shape: tuple[int | None, ...] | None


def _describe(endpoint: _core.Endpoint) -> TensorSpec:
    try:
        dtype = np.dtype(object if endpoint.dtype == "string" else endpoint.dtype)
    except TypeError:
        raise UnsupportedError(f"'{endpoint.key}' is {endpoint.dtype}: import ml_dtypes first") from None
    shape = None if endpoint.shape is None else tuple(None if size < 0 else size for size in endpoint.shape)
    return TensorSpec(endpoint.tensor, dtype, shape)


def _with_large_integers(key: str, items: np.ndarray, dtype: np.dtype, otherwise: np.ndarray) -> np.ndarray:
    """NumPy makes floats or objects of Python's integers where one is past the range of int64."""
    kinds = {"i": (int,), "u": (int,), "f": (int, float), "c": (int, float, complex)}.get(dtype.kind, ())
    if not kinds or not all(isinstance(item, kinds) for item in items.flat):
        return otherwise
    limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(float)
    for item in items.flat:
        if isinstance(item, int) and not int(limits.min) <= item <= int(limits.max):
            raise ValueError(f"The input '{key}' must have dtype {dtype}, which cannot hold {item}")
    return items.astype(dtype if dtype.kind in "iu" else np.result_type(dtype, float))


def _convert(key: str, value: Any, dtype: np.dtype) -> np.ndarray:
    """Numbers take the dtype, as in TensorFlow, unless they would lose a fraction or wrap around."""
    try:
        array = np.asarray(value, object if dtype.hasobject else None)
    except ValueError:
        raise ValueError(f"The input '{key}' is not an array: its rows differ in length") from None
    if not isinstance(value, np.ndarray) and array.dtype.kind in ("fO" if dtype.kind in "iu" else "O"):
        array = _with_large_integers(key, np.asarray(value, object), dtype, array)
    if array.dtype.newbyteorder("=") == dtype:
        return array.astype(dtype, copy=False)
    # ml_dtypes' floats are of no kind that NumPy knows.
    given, wanted = (
        {"u": "i", "V": "" if each.names or each.type is np.void else "f"}.get(each.kind, each.kind)
        for each in (array.dtype, dtype)
    )
    if array.size > 0 and given not in [*"bifc"[: "bifc".index(wanted) + 1]]:
        found = {"U": "strings", "S": "strings", "O": "None or other objects"}.get(given, array.dtype)
        raise ValueError(f"The input '{key}' must have dtype {dtype}, but has {found}")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype)
    if wanted == "i" and not np.array_equal(converted, array):
        unfit = array[converted != array][0]
        raise ValueError(f"The input '{key}' must have dtype {dtype}, which cannot hold {unfit}")
    return converted


class Model:
    """A loaded model. Call it with NumPy arrays by name, and get a dict of NumPy arrays.

    A model on a GPU also takes arrays that lie there and have `__dlpack__`. Its results then stay there too.

    Attributes:
        inputs: The `tensor`, `dtype` and `shape` of each input, by key.
        outputs: The `tensor`, `dtype` and `shape` of each output, by key.
    """

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self._has_gpu = core.gpu is not None
        _threads.follow_settings()
        inputs, outputs = core.interface()
        self.inputs = {endpoint.key: _describe(endpoint) for endpoint in inputs}
        self.outputs = {endpoint.key: _describe(endpoint) for endpoint in outputs}
        self._input_dtypes = {key: spec.dtype for key, spec in self.inputs.items()}
        self._output_keys = [endpoint.key for endpoint in outputs]
        self._output_dtypes = [self.outputs[key].dtype for key in self._output_keys]
        defaults = {item.key: item.default(self.inputs[item.key].dtype, np.empty) for item in inputs}
        self._defaults = {key: value for key, value in defaults.items() if value is not None}
        self._keys = {
            name: key
            for key, spec in self.inputs.items()
            for name in (spec.tensor, spec.tensor.removesuffix(":0"))
        } | {key: key for key in self.inputs}

    def __call__(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        given = named if feeds is None else feeds
        if type(given) is not dict or (named and feeds) or given.keys() != self._input_dtypes.keys():
            given = self._by_key(feeds, named)
        if self._has_gpu and any(map(is_on_gpu, given.values())):
            return self._call_on_gpu(given)
        arrays = []
        for key, dtype in self._input_dtypes.items():
            value = given[key]
            is_ready = type(value) is np.ndarray and value.dtype is dtype
            arrays.append(value if is_ready else _convert(key, value, dtype))
        try:
            results = self._core.run(arrays, self._output_dtypes, np.empty)
        except _core.Error as error:
            raise translate(error) from None
        return dict(zip(self._output_keys, results))  # noqa: B905, as `strict` doubles its cost

    def reset(self) -> None:
        """Restores the variables and tables to their saved values."""
        self._core.reset()

    def has_input(self, name: str) -> bool:
        """Whether a call accepts an input of this name, which may be a signature key or a tensor's name."""
        return name in self._keys

    def __repr__(self) -> str:
        return f"<tensorspool model {list(self.inputs)} -> {list(self.outputs)}>"

    def _call_on_gpu(self, given: Mapping[str, Any]) -> dict[str, Any]:
        arrays = [
            borrow(given[key]) if is_on_gpu(given[key]) else _convert(key, given[key], dtype)
            for key, dtype in self._input_dtypes.items()
        ]
        with translated_errors():
            results = self._core.run(arrays, self._output_dtypes, np.empty)
        return {
            key: result if isinstance(result, np.ndarray) else GpuArray(result[0], result[1], dtype)
            for key, dtype, result in zip(self._output_keys, self._output_dtypes, results, strict=True)
        }

    def _by_key(self, feeds: Mapping[str, Any] | None, named: dict[str, Any]) -> dict[str, Any]:
        expected = f"The model's inputs are {list(self.inputs)}"
        if not isinstance(feeds, Mapping | None):
            raise TypeError(f"Pass inputs by name, or in a dict. {expected}")
        given = {}
        for name, value in [*(feeds or {}).items(), *named.items()]:
            if name not in self._keys:
                raise ValueError(f"There is no input {name!r}. {expected}")
            if self._keys[name] in given:
                raise ValueError(f"The input {self._keys[name]!r} is given twice")
            given[self._keys[name]] = value
        given = self._defaults | given
        if missing := [key for key in self.inputs if key not in given]:
            raise ValueError(f"No value is given for {missing}. {expected}")
        return given


@contextlib.contextmanager
def open_saved(path: str | os.PathLike[str], tags: list[str]) -> Iterator[_core.SavedGraph]:
    """A model that is made of it inside the block needs none of its files afterwards."""
    with translated_errors(), unpacked(path) as model:
        yield _core.SavedGraph(model, tags)


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def load(
    path: str | os.PathLike[str],
    *,
    signature: str = "serving_default",
    tags: Iterable[str] = ("serve",),
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    device: str = "cpu",
) -> Model | _exported.ExportedModel:
    """Loads a model, to be run without TensorFlow. No code in the model is run by loading it.

    Args:
        path: A SavedModel's folder or the saved_model.pb in it, a folder of numbered versions, a checkpoint's
            folder, prefix or .meta file, a GraphDef file, or a .zip or a tar archive of any of them. Or a
            folder that `export` wrote, which runs through JAX.
        signature: Which of a SavedModel's signatures to run.
        tags: Which of a SavedModel's graphs to use.
        inputs: Names of tensors to feed, such as "Reshape:0", in place of the signature's.
        outputs: Names of tensors to fetch, in place of the signature's.
        device: "cpu", or "cuda" or "cuda:N" to run the model's loops on an NVIDIA GPU.

    Raises:
        FileNotFoundError: The model, or one of its files, is missing.
        ValueError: A file is truncated or corrupt, or the model has no such signature or tensor.
        UnsupportedError: The outputs need ops that are not supported. The message lists them all.
        RuntimeError: There is no such GPU, or no driver for it.
    """
    gpu = checked_device(device)
    if _exported.is_export(path):
        if gpu is not None:
            raise ValueError("An exported program runs where JAX places it, so it takes no device")
        if (signature, inputs, outputs) != ("serving_default", None, None):
            raise ValueError("An exported program has one signature, and its inputs and outputs are fixed")
        return _exported.load(path)
    fed, fetched = (None if names is None else _names(names) for names in (inputs, outputs))
    with open_saved(path, _names(tags)) as saved:
        return Model(_core.Model(saved, *saved.choose(signature, fed, fetched), gpu))
