"""Finds the user's line for a node of a traced graph, and words errors with it."""

import functools
import glob
import json
import linecache
import os
import pathlib
import sysconfig
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf
from tensorflow.python.framework import errors_impl

from .. import _core
from .._errors import UnsupportedError, is_made_up

#: The op, the node's name and the name of its function.
Origin = tuple[str, str, str]

#: Where an origin's function has several callers, this adds "function/node" of each call that led there.
_CALLED_BY = " called by "

_MACHINERY = tuple(os.path.dirname(file) + os.sep for file in (tf.__file__, os.path.dirname(__file__)))
_STANDARD_LIBRARY = pathlib.Path(sysconfig.get_path("stdlib"))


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

    def briefly(self) -> str:
        """For a file that others will get, which should show neither folders nor code."""
        return f'File "{os.path.basename(self.file)}", line {self.line}, in {self.function or "<lambda>"}'


@functools.cache
def _is_installed(path: pathlib.Path) -> bool:
    """Whether it is part of Python or of a package, wherever pip put that."""
    if path == _STANDARD_LIBRARY or path.name in ("site-packages", "dist-packages"):
        return True
    is_package = any(path.parent.glob(f"{glob.escape(path.name)}-*.dist-info"))
    return path != path.parent and (is_package or _is_installed(path.parent))


@functools.cache
def _owner_of(file: str) -> str:
    if file.startswith((*_MACHINERY, "<embedded", "<frozen")):
        return "machinery"
    return "package" if _is_installed(pathlib.Path(file).parent) else "user"


def _places_of(operation: tf.Operation) -> list[Place]:
    """From the innermost line of the user's own code, or else of a package, out to the traced function."""
    frames = list(operation.traceback or ())
    start = max((index for index, frame in enumerate(frames) if frame.name == "trace_function"), default=0)
    for owner in "user", "package":
        places: list[Place] = []
        for index, frame in reversed(list(enumerate(frames))):
            if places and (owner == "package" or index < start):
                break
            # The body of a loop or branch is a frame of its own.
            is_outer_statement = places and (frame.filename, frame.name) == places[-1][::2]
            if _owner_of(frame.filename) == owner and not is_outer_statement:
                places.append(Place(frame.filename, frame.lineno, frame.name))
        if places:
            return places
    return []


def _place_of(operation: tf.Operation) -> Place | None:
    return next(iter(_places_of(operation)), None)


def _stack(places: Sequence[Place], word: Callable[[Place], str] = str) -> str:
    return "\n  called from ".join(map(word, places))


class Places:
    """Looks up lines only when asked, as few nodes are ever named."""

    def __init__(self, traces: dict[str, tf.Graph]) -> None:
        self._traces = traces

    def renamed(self, functions: dict[str, str]) -> "Places":
        return Places({new: self._traces[old] for old, new in functions.items() if old in self._traces})

    def _operation(self, origin: Origin) -> tf.Operation | None:
        _, node, function = origin
        try:
            return self._traces[function.partition(_CALLED_BY)[0]].get_operation_by_name(node)
        except KeyError:
            return None

    def find(self, origin: Origin) -> Place | None:
        operation = self._operation(origin)
        return None if operation is None else _place_of(operation)

    def describe(self, origin: Origin, word: Callable[[Place], str] = str) -> str:
        """Names the op that was traced, which the compiler may have replaced with one of its own."""
        operation = self._operation(origin)
        op, node, _ = origin
        if operation is None:
            return f"node '{node}'" if is_made_up(op) else f"{op} (node '{node}')"
        places = _places_of(operation)
        for call in origin[2].split(_CALLED_BY)[1:]:
            function, _, name = call.partition("/")
            if (caller := self._operation(("", name, function))) is not None:
                places += _places_of(caller)
        return (
            f"{operation.type} at {_stack(places, word)}" if places else f"{operation.type} (node '{node}')"
        )

    def listing(self, origins: list[Origin]) -> str:
        """An indented entry for each distinct op and line."""
        return "".join(f"\n  {entry}" for entry in dict.fromkeys(map(self.describe, origins)))

    def table(self) -> str:
        """JSON of every op and its place, by "function/node", for code that runs without Python."""
        table, texts = {}, {}
        for function, trace in self._traces.items():
            for operation in trace.get_operations():
                if operation.type not in ("Const", "Identity", "Placeholder") and (
                    place := tuple(_places_of(operation))
                ):
                    if place not in texts:
                        texts[place] = _stack(place).encode(errors="replace").decode()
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
