"""Finds the user's line for a node of a traced graph, and words errors with it."""

import json
import linecache
import os
import sysconfig
from typing import NamedTuple

import tensorflow as tf
from tensorflow.python.framework import errors_impl

from . import _core
from ._errors import UnsupportedError, is_made_up

#: The op, the node's name and the name of its function.
Origin = tuple[str, str, str]

_MACHINERY = tuple(os.path.dirname(file) + os.sep for file in (tf.__file__, __file__))
_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib", "stdlib"))


class Place(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        where = f'File "{self.file}", line {self.line}, in {self.function or "<lambda>"}'
        return f"{where}\n    {self.code}" if self.code else where


def _place_of(operation: tf.Operation) -> Place | None:
    """The innermost line of the user's own code, or else of an installed package other than TensorFlow."""
    frames = list(operation.traceback or ())[::-1]
    for skipped in (_MACHINERY + _LIBRARIES, _MACHINERY):
        for frame in frames:
            if not frame.filename.startswith((*skipped, "<embedded", "<frozen")):
                return Place(frame.filename, frame.lineno, frame.name)
    return None


class Places:
    """Looks up lines only when asked, as few nodes are ever named."""

    def __init__(self, traces: dict[str, tf.Graph]) -> None:
        self._traces = traces

    def renamed(self, functions: dict[str, str]) -> "Places":
        return Places({new: self._traces[old] for old, new in functions.items() if old in self._traces})

    def _operation(self, origin: Origin) -> tf.Operation | None:
        _, node, function = origin
        try:
            return self._traces[function].get_operation_by_name(node)
        except KeyError:
            return None

    def find(self, origin: Origin) -> Place | None:
        operation = self._operation(origin)
        return None if operation is None else _place_of(operation)

    def describe(self, origin: Origin) -> str:
        """Names the op that was traced, which the compiler may have replaced with one of its own."""
        operation = self._operation(origin)
        op, node, _ = origin
        if operation is None:
            return f"node '{node}'" if is_made_up(op) else f"{op} (node '{node}')"
        place = _place_of(operation)
        return f"{operation.type} at {place}" if place else f"{operation.type} (node '{node}')"

    def listing(self, origins: list[Origin]) -> str:
        """An indented entry for each distinct op and line."""
        return "".join(f"\n  {entry}" for entry in dict.fromkeys(map(self.describe, origins)))

    def table(self) -> str:
        """JSON of every op and its place, by "function/node", for code that runs without Python."""
        table, texts = {}, {}
        for function, trace in self._traces.items():
            for operation in trace.get_operations():
                if operation.type not in ("Const", "Identity", "Placeholder") and (
                    place := _place_of(operation)
                ):
                    if place not in texts:
                        texts[place] = str(place).encode(errors="replace").decode()
                    table[f"{function}/{operation.name}"] = f"{operation.type} at {texts[place]}"
        return json.dumps(table)

    def translate(self, error: _core.Error) -> Exception:
        """What the user should see of an error from the compiler or from compiled code."""
        code, message, origins = error.args
        if isinstance(error, _core.UnsupportedOps):
            return UnsupportedError(
                f"tensorspool does not compile these ops:{self.listing(origins)}\n"
                "Move them out of the function, or pass fallback=True to let TensorFlow run them."
            )
        return errors_impl._make_specific_exception(None, None, message + self.listing(origins), code)

    def translate_refusal(self, error: _core.Error) -> Exception:
        """The same while compiling, when Unimplemented is a limit of ours and not of TensorFlow's."""
        code, message, origins = error.args
        if code == tf.errors.UNIMPLEMENTED and not isinstance(error, _core.UnsupportedOps):
            return UnsupportedError(message + self.listing(origins))
        return self.translate(error)
