"""`tensorspool.profile`: where the time of compiled calls goes."""

import collections
import dataclasses
import os
import threading
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _core
from ._errors import is_made_up

if TYPE_CHECKING:
    from ._tensorflow._export import Source

#: By Stopwatch::Kind.
_KINDS = "", "generic kernel", "fallback"
#: What takes a smaller share of its function's time is summed up in one row.
_SMALLEST_SHARE = 0.01

#: Why TensorFlow has a turn, by whether the race is over.
RACE_REASONS = "it was being timed", "compiled code was no faster"

_lock = threading.RLock()
_open: list["Profile"] = []
_sources: "weakref.WeakValueDictionary[int, Source]" = weakref.WeakValueDictionary()


def remember(source: "Source") -> None:
    """Compiled code knows only its graph. The user's lines are in the source, which may be gone later."""
    with _lock:
        _sources[id(source)] = source
        for each in _open:
            each._sources[source.graph] = source


def note_left(function: str, reason: str, calls: int = 1) -> None:
    """Counts calls that `enable()` has left to TensorFlow."""
    if _open:
        with _lock:
            for each in _open:
                each._left[function, reason] += calls


def _note_turns_in_datasets() -> None:
    for (function, is_over), calls in _core.take_plain_turns().items():
        note_left(function, RACE_REASONS[is_over], calls)


@dataclasses.dataclass
class _Cost:
    nanoseconds: int = 0
    copies: int = 0


#: By op and kind.
_Ops = dict[tuple[str, str], _Cost]


@dataclasses.dataclass
class _Function:
    calls: int = 0
    lines: dict[str, _Ops] = dataclasses.field(default_factory=dict)

    def nanoseconds(self) -> int:
        return sum(map(_nanoseconds, self.lines.values()))


class Profile:
    """Gathers while it is open. The wording of `str()` is for people, and may change."""

    def __init__(self) -> None:
        self._recorder = _core.Profile()
        self._sources: dict[bytes, Source] = {}
        self._left: collections.Counter[tuple[str, str]] = collections.Counter()

    def __enter__(self) -> "Profile":
        with _lock:
            if self in _open:
                raise RuntimeError("This profile is open already")
            self._sources |= {source.graph: source for source in _sources.values()}
            _note_turns_in_datasets()
            _open.append(self)
        self._recorder.set_open(True)
        return self

    def __exit__(self, *error: object) -> None:
        self._recorder.set_open(False)
        called = {graph for graph, _, _ in self._recorder.functions()}
        with _lock:
            _note_turns_in_datasets()
            _open.remove(self)
            self._sources = {graph: source for graph, source in self._sources.items() if graph in called}

    @property
    def calls(self) -> int:
        """How many calls compiled code has run, on any thread."""
        return sum(calls for _, calls, _ in self._recorder.functions())

    def __str__(self) -> str:
        functions = sorted(self._functions().items(), key=lambda item: -item[1].nanoseconds())
        total = sum(function.nanoseconds() for _, function in functions)
        calls = sum(function.calls for _, function in functions)
        rows = [f"{_counted(calls, 'compiled call')}, {_time(total)}"]
        for (name, _), function in functions:
            rows += ["", f"{name}: {_counted(function.calls, 'call')}, {_time(function.nanoseconds())}"]
            rows += _rows(function)
        with _lock:
            _note_turns_in_datasets()
            left = self._left.most_common()
        if left:
            rows += ["", "Left to TensorFlow:"]
            rows += [f"  {name} ({_counted(count, 'time')}): {reason}" for (name, reason), count in left]
        return "\n".join(rows)

    __repr__ = __str__

    def _functions(self) -> dict[tuple[str, bytes], _Function]:
        functions: dict[tuple[str, bytes], _Function] = collections.defaultdict(_Function)
        for graph, calls, laps in self._recorder.functions():
            source = self._sources.get(graph)
            function = functions[source.name if source else "a loaded model or graph", graph]
            function.calls += calls
            for origin, kind, nanoseconds, copies in laps:
                ops = function.lines.setdefault(_line(source, origin), {})
                cost = ops.setdefault((_op(origin[0]), _KINDS[kind]), _Cost())
                cost.nanoseconds += nanoseconds
                cost.copies += copies
        return functions


def profile() -> Profile:
    """`with tensorspool.profile() as p:` gathers the compiled calls of the whole process.

    `p.calls` is their number, and `str(p)` gives their time by line and op.
    """
    return Profile()


def _line(source: "Source | None", origin: tuple[str, str, str]) -> str:
    if place := source and source.places.find(origin):
        return f"{os.path.basename(place.file)}:{place.line}: {place.code}".removesuffix(": ")
    return f"node '{origin[1]}'" if origin[1] else "the function itself"


def _op(name: str) -> str:
    if name in ("", "While"):
        return "the loop, with its small and fused ops" if name else "arguments, results and small ops"
    return f"{name.lstrip('_')}, which the compiler made" if is_made_up(name) else name


def _nanoseconds(ops: _Ops) -> int:
    return sum(cost.nanoseconds for cost in ops.values())


def _rows(function: _Function) -> Iterable[str]:
    total = max(function.nanoseconds(), 1)

    def is_notable(kind: str, cost: _Cost) -> bool:
        return cost.nanoseconds >= _SMALLEST_SHARE * total or cost.copies > 0 or kind == "fallback"

    rest = total
    for line, ops in sorted(function.lines.items(), key=lambda item: -_nanoseconds(item[1])):
        ranked = sorted(ops.items(), key=lambda item: -item[1].nanoseconds)
        notable = [(op, kind, cost) for (op, kind), cost in ranked if is_notable(kind, cost)]
        if not notable and _nanoseconds(ops) < _SMALLEST_SHARE * total:
            continue
        rest -= _nanoseconds(ops)
        yield f"{_time(_nanoseconds(ops)):>12} {_nanoseconds(ops) / total:4.0%}  {line}"
        for op, kind, cost in notable:
            marks = ", ".join(filter(None, [kind, f"copy x {cost.copies}" if cost.copies else ""]))
            yield f"{'':19}{_time(cost.nanoseconds):>12}  {op}" + (f" [{marks}]" if marks else "")
    if rest > 1:
        yield f"{_time(rest):>12} {rest / total:4.0%}  other lines"


def _time(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:,.3f} ms"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
