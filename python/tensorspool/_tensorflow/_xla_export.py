"""Writes the XLA back end's program, in the format that `_exported.py` describes and opens."""

import contextlib
import hashlib
import json
import os
import pathlib
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.python.eager.polymorphic_function import function_type_utils
from tensorflow.python.framework import ops
from tensorflow.python.util import nest

from .. import _core, _exported
from .._errors import UnsupportedError
from . import _arrays, _xla
from ._places import Place
from ._xla_plans import ArgumentKind, CheckKind, Plan, ResultKind

#: Any StableHLO from this version on opens the program.
STABLEHLO_VERSION = "1.9.0"


def portable(module: bytes) -> bytes:
    return stablehlo.serialize_portable_artifact_str(module, STABLEHLO_VERSION)


_changing_precision = threading.Lock()


@contextlib.contextmanager
def _float32_products() -> Iterator[None]:
    """TensorFlow writes its TF32 setting into each product that it lowers, and has no other way to say it."""
    with _changing_precision:
        was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            yield
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def export(
    function: tf.types.experimental.PolymorphicFunction, path: str | os.PathLike[str], args: Any, kwargs: Any
) -> None:
    if not tf.executing_eagerly():
        raise ValueError("export must be called eagerly, outside any tf.function")
    concrete = function.get_concrete_function(*args, **kwargs)
    source = concrete._inference_function.source
    has_values = not any(isinstance(leaf, tf.TypeSpec) for leaf in tf.nest.flatten((args, kwargs)))
    given = named_inputs(function, concrete, *tf.nest.map_structure(_example, (args, kwargs)))
    inputs = [*(tensor for _, tensor in given), *concrete.captured_inputs]
    try:
        executable = _xla.Executable(source)
        with executable.wording_refusals():
            special, arguments = executable.function.specialize_for_export(inputs, has_values)
            plan = Plan(special.roomier(source.options.get("capacity", 0)) or special.latest())
            if plan.has_pins and not has_values:
                origins = [check.origin for check in plan.checks if check.kind == CheckKind.PIN]
                reason = "it needs a size that depends on values. Export with tensors, not specs"
                raise executable.refusal(reason, origins)
            tensors = [tensor for _, held in arguments for tensor in held]
            with _float32_products():
                program = portable(plan.lowered(tensors, "stablehlo_serialized"))
    except _core.Error as error:
        raise source.places.translate(error) from None

    operands, first_operands = _operands([name for name, _ in given], arguments)
    stored = [
        tensor.numpy().tobytes()
        for tensor, each in zip(tensors, operands, strict=True)
        if each["kind"] != "input"
    ]
    results, names = [], iter(_output_names(concrete, len(source.fetches)))
    for result in plan.results:
        entry = {
            "kind": ResultKind(result.kind).name.lower(),
            "outputs": result.outputs,
            "numbers": result.numbers,
        }
        if result.kind >= ResultKind.INCREMENT:
            shape = source.feeds[result.argument]["variable"]["shape"]
            if shape is None or -1 in shape:
                raise UnsupportedError(
                    f"{source.name} cannot be exported: it assigns a variable whose shape may change"
                )
            results.append(entry | {"operand": first_operands[result.argument]})
        elif result.kind == ResultKind.HANDLE or source.passed_through:
            raise UnsupportedError(f"{source.name} cannot be exported: it returns a resource")
        else:
            spec = source.fetch_specs[len(results)]
            is_tensor = result.kind == ResultKind.TENSOR
            dtype = spec.dtype if is_tensor else tf.as_dtype(result.dtype)
            shape = spec.shape.as_list() if is_tensor and spec.shape.rank is not None else None
            results.append(
                entry | {"name": next(names), "dtype": np.dtype(dtype.as_numpy_dtype).name, "shape": shape}
            )
    manifest = {
        "format": _exported.FORMAT,
        "version": _exported.VERSION,
        "function": source.name,
        "stablehlo": STABLEHLO_VERSION,
        "operands": operands,
        "draws": plan.draws,
        "streams": plan.streams,
        "results": results,
        "questions": [kind.name.lower() for kind in plan.questions],
        "checks": [
            {
                "kind": CheckKind(check.kind).name.lower(),
                "code": check.code,
                "message": check.message,
                "place": source.places.describe(check.origin, Place.briefly),
                "stores": check.kind == CheckKind.ERROR,
            }
            for check in plan.checks
        ],
    }
    _write(pathlib.Path(path), manifest, {"program": program, "values": b"".join(stored)})


def _example(leaf: Any) -> Any:
    if not isinstance(leaf, tf.TypeSpec):
        return leaf
    if not isinstance(leaf, tf.TensorSpec) or not leaf.shape.is_fully_defined():
        raise ValueError(f"export needs the whole shape of each argument, but got {leaf}")
    return tf.zeros(leaf.shape, leaf.dtype)


def _paths(structure: Any) -> Iterator[tuple[str, Any]]:
    for path, leaf in nest.flatten_with_tuple_paths(structure):
        parts = tf.nest.flatten(leaf, expand_composites=True)
        for index, part in enumerate(parts):
            if part is not None:
                yield "/".join(map(str, path + (index,) * (len(parts) > 1))), part


def named_inputs(
    function: tf.types.experimental.PolymorphicFunction, concrete: Any, args: Any, kwargs: Any
) -> list[tuple[str, tf.Tensor]]:
    """A tensor for each parameter of the trace."""
    args, kwargs = _arrays.pack((args, kwargs), function._settings)
    bind = function_type_utils.canonicalize_function_inputs
    bound = bind(args, kwargs, function._function_type, function._default_values)
    bound = bind(bound.args, bound.kwargs, concrete.function_type)
    # One tensor that is passed twice is still two inputs.
    args, kwargs = _arrays.replace((bound.args, bound.kwargs), (ops.EagerTensor,), tf.identity)
    bound = concrete.function_type.bind(*args, **kwargs)
    names = {id(leaf): name for name, leaf in _paths(dict(bound.arguments))}
    return [
        (names.get(id(tensor), f"input_{index}"), tensor)
        for index, tensor in enumerate(concrete.function_type.unpack_inputs(bound))
    ]


def _output_names(concrete: Any, count: int) -> list[str]:
    outputs = concrete.structured_outputs
    names = [name for name, _ in _paths(outputs)] if isinstance(outputs, dict) else []
    return names if len(set(names)) == count else [f"output_{index}" for index in range(count)]


def _operands(
    names: list[str], arguments: list[tuple[int, list[tf.Tensor]]]
) -> tuple[list[dict[str, Any]], list[int]]:
    """Describes the tensors, and says where those of each argument start."""
    operands: list[dict[str, Any]] = []
    starts = []
    for index, (kind, tensors) in enumerate(arguments):
        starts.append(len(operands))
        entry = {"kind": "variable" if kind == ArgumentKind.VARIABLE else "constant"}
        if index < len(names) and kind == ArgumentKind.TENSOR:
            entry = {"kind": "input", "name": names[index]}
        elif kind == ArgumentKind.SEALED or (index < len(names) and kind == ArgumentKind.LIST):
            raise UnsupportedError(
                "An exported program cannot take an array. Pass its stack(), and unstack it inside."
            )
        for tensor in tensors:
            operands.append(
                entry | {"dtype": np.dtype(tensor.dtype.as_numpy_dtype).name, "shape": tensor.shape.as_list()}
            )
    return operands, starts


def _write(folder: pathlib.Path, manifest: dict[str, Any], contents: dict[str, bytes]) -> None:
    """The manifest names the other files by their contents and comes last, so no export is half new."""
    earlier = []
    if (folder / _exported.MANIFEST).exists():
        if not _exported.is_export(folder):
            raise FileExistsError(f"'{folder / _exported.MANIFEST}' exists, and does not belong to an export")
        earlier = [file for file in folder.iterdir() if _exported.FILE_NAME.fullmatch(file.name)]
    names = {
        part: f"{part}-{hashlib.sha256(content).hexdigest()[:16]}.bin" for part, content in contents.items()
    }
    files = {names[part]: content for part, content in contents.items()}
    files[_exported.MANIFEST] = json.dumps(manifest | names, indent=1).encode()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        for name, content in files.items():
            pathlib.Path(drafts, name).write_bytes(content)
        for name in files:
            pathlib.Path(drafts, name).replace(folder / name)
    for file in earlier:
        if file.name not in files:
            file.unlink()
