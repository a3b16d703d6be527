"""`tensorspool.profile`: where the time of compiled calls goes, and what was not compiled."""

import collections
import itertools
import os
import re
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from . import _core
from ._errors import is_made_up
from ._profile_report import Findings, Lap

#: By Stopwatch::Kind.
_KINDS = "", "generic kernel", "fallback"
_ON_GPU = {
    "_Launch": "a kernel on the GPU",
    "_FellShort": "a kernel that gave up",
    "_FirstRows": "the end of an array on the GPU",
    "_ToDevice": "a copy to the GPU",
    "_ToHost": "a copy from the GPU",
}
#: Name scopes of TensorFlow's own: those around a layer's, those inside it, and the calls that led there.
_WRAPPER = re.compile(
    r"((Stateful)?PartitionedCall|Func|ArithmeticOptimizer|ConstantFolding|gradient_tape|gradients)(_\d+)?"
)
_CONTROL_FLOW = re.compile(r"(while|cond|scan|map|fold[lr]|TensorArray\w+|LoopCond)(_\d+)?|\w+_grad")
_STEP = re.compile(r"^.*/(?:body|cond|then|else|branch\d+)/_\d+/")


class Described(Protocol):
    """Compiled code knows only its graph. This has the user's names and lines, and may be gone later."""

    @property
    def name(self) -> str: ...
    @property
    def graph(self) -> bytes: ...
    @property
    def places(self) -> Any: ...


_lock = threading.RLock()
_open: list["Profile"] = []
_sources: weakref.WeakValueDictionary[int, Described] = weakref.WeakValueDictionary()
_is_enabled = False


def remember(source: Described) -> None:
    with _lock:
        _sources[id(source)] = source
        for each in _open:
            each._sources[source.graph] = source


def note_left(function: str, reasons: Sequence[str]) -> None:
    """Counts a call of which `enable()` has left all or a loop to TensorFlow."""
    if _open:
        with _lock:
            for each in _open:
                each._left.update((function, reason) for reason in reasons)


def note_enabled(is_enabled: bool) -> None:
    global _is_enabled
    with _lock:
        _is_enabled = is_enabled
        for each in _open:
            each._was_enabled |= is_enabled


class Profile:
    """Gathers while it is open. The wording of `str()` is for people, and may change."""

    def __init__(self) -> None:
        self._recorder = _core.Profile()
        self._sources: dict[bytes, Described] = {}
        self._left: collections.Counter[tuple[str, str]] = collections.Counter()
        self._was_enabled = False
        #: While it is open, less the process's own counts.
        self._gpu: collections.Counter[str] = collections.Counter()

    def __enter__(self) -> "Profile":
        with _lock:
            if self in _open:
                raise RuntimeError("This profile is open already")
            self._sources |= {source.graph: source for source in _sources.values()}
            self._was_enabled |= _is_enabled
            self._gpu.subtract(_core.gpu_activity())
            _open.append(self)
        self._recorder.set_open(True)
        return self

    def __exit__(self, *error: object) -> None:
        self._recorder.set_open(False)
        called = {graph for graph, _, _ in self._recorder.functions()}
        with _lock:
            _open.remove(self)
            self._gpu.update(_core.gpu_activity())
            self._sources = {graph: source for graph, source in self._sources.items() if graph in called}

    @property
    def calls(self) -> int:
        """How many calls compiled code has run, on any thread."""
        return sum(calls for _, calls, _ in self._recorder.functions())

    def __str__(self) -> str:
        return str(self._findings())

    __repr__ = __str__

    def _findings(self) -> Findings:
        findings = Findings(was_enabled=self._was_enabled)
        for graph, calls, laps in self._recorder.functions():
            source = self._sources.get(graph)
            name = source.name if source else "a loaded model, a dataset's function or a Session's graph"
            findings.calls[name] += calls
            for origin, kind, nanoseconds, copies in laps:
                op, how = (_ON_GPU[origin[0]], "") if origin[0] in _ON_GPU else (_op(origin[0]), _KINDS[kind])
                lap = Lap(name, _layer(origin[1]), _line(source, origin), op, how)
                findings.nanoseconds[lap] += nanoseconds
                findings.copies[lap] += copies
        with _lock:
            findings.left.update(self._left)
            findings.gpu.update(self._gpu)
            findings.gpu.update(_core.gpu_activity() if self in _open else {})
        if self._was_enabled:
            findings.left.update(
                {("a dataset's function or a Session's graph", each): 0 for each in _core.latest_reasons()}
            )
        return findings


def profile() -> Profile:
    """`with tensorspool.profile() as p:` gathers the compiled calls of the whole process.

    `p.calls` is their number. `str(p)` gives their time by layer, line and op, and says what `enable` has
    left to TensorFlow and why.
    """
    return Profile()


def _layer(node: str) -> str:
    """Keras makes each layer's ops in a name scope."""
    scopes = _STEP.sub("", node).split("/")[:-1]
    named = [scope for scope in scopes if not _WRAPPER.fullmatch(scope)]
    inner = itertools.dropwhile(_CONTROL_FLOW.fullmatch, named)
    layer = "/".join(itertools.takewhile(lambda scope: not _CONTROL_FLOW.fullmatch(scope), inner))
    is_gradient = any(scope.startswith("gradient") for scope in scopes)
    return layer and layer + " (gradient)" * is_gradient


def _line(source: Described | None, origin: tuple[str, str, str]) -> str:
    if place := source and source.places.find(origin):
        return f"{os.path.basename(place.file)}:{place.line}: {place.code}".removesuffix(": ")
    return f"node '{_STEP.sub('', origin[1])}'" if origin[1] else "the function itself"


def _op(name: str) -> str:
    if name in ("", "While", "StatelessWhile", "LoopCond"):
        return "the loop, with its small and fused ops" if name else "arguments, results and small ops"
    if name.startswith(("_Fused", "_Mkl", "_UnaryOps")):
        return name.lstrip("_")
    return f"{name.lstrip('_')}, which the compiler made" if is_made_up(name) else name
