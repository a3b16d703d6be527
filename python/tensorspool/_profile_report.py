"""What a profile has found, as plain data that several processes can add up, and as text."""

import collections
import dataclasses
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

#: What takes a smaller share of its function's time is summed up in one row.
_SMALLEST_SHARE = 0.01

_NOT_ENABLED = "Nothing was compiled: call tensorspool.enable() first, or decorate with tensorspool.function."
_ALL_EAGER = (
    "No graph with anything to compile has run. Eager ops are not compiled: put the code in a tf.function,\n"
    "and turn off Keras's run_eagerly and tf.config.run_functions_eagerly."
)


class Lap(NamedTuple):
    function: str
    layer: str
    line: str
    op: str
    kind: str


def _counter() -> Any:
    return dataclasses.field(default_factory=collections.Counter)


@dataclasses.dataclass
class Findings:
    was_enabled: bool = False
    calls: collections.Counter[str] = _counter()
    nanoseconds: collections.Counter[Lap] = _counter()
    copies: collections.Counter[Lap] = _counter()
    #: Calls, by function and reason. 0 where they are not counted.
    left: collections.Counter[tuple[str, str]] = _counter()
    #: As `_core.gpu_activity` counts it.
    gpu: collections.Counter[str] = _counter()

    def to_json(self) -> str:
        return json.dumps(
            [list(each.items()) for each in (self.calls, self.nanoseconds, self.copies, self.left, self.gpu)]
        )

    def add_json(self, text: str) -> None:
        calls, nanoseconds, copies, left, gpu = json.loads(text)
        self.gpu.update(dict(gpu))
        self.calls.update(dict(calls))
        self.nanoseconds.update({Lap(*lap): amount for lap, amount in nanoseconds})
        self.copies.update({Lap(*lap): amount for lap, amount in copies})
        self.left.update({(function, reason): count for (function, reason), count in left})

    def __str__(self) -> str:
        rows = [f"{_counted(self.calls.total(), 'compiled call')}, {_time(self.nanoseconds.total())}"]
        if self.gpu.total():
            rows.append(self._on_gpu())
        for function, laps, time in self._ranked(self.nanoseconds, lambda lap: lap.function):
            rows += ["", f"{function}: {_counted(self.calls[function], 'call')}, {_time(time)}"]
            if by_layer := list(self._by_layer(laps, max(time, 1))):
                rows += [" By layer:", *by_layer, " By line:"]
            rows += self._by_line(laps, max(time, 1))
        if self.left:
            rows += ["", "Left to TensorFlow:"]
        for (function, reason), count in self.left.most_common():
            rows.append(
                f"  {function} ({_counted(count, 'time')}): {reason}" if count else f"  {function}: {reason}"
            )
        if not self.calls and not self.left:
            rows += ["", _ALL_EAGER if self.was_enabled else _NOT_ENABLED]
        return "\n".join(rows)

    def _on_gpu(self) -> str:
        copied = f"{self.gpu['to_device']:,} bytes copied to it and {self.gpu['to_host']:,} from it"
        failed = f"; {self.gpu['given_up']} gave up, and the CPU did their work" * bool(self.gpu["given_up"])
        return f"GPU: {_counted(self.gpu['launches'], 'kernel')}, {copied}{failed}"

    def _ranked(self, laps: Iterable[Lap], key: Callable[[Lap], Any]) -> list[tuple[Any, list[Lap], int]]:
        groups = collections.defaultdict(list)
        for lap in laps:
            groups[key(lap)].append(lap)
        timed = [(name, group, sum(self.nanoseconds[lap] for lap in group)) for name, group in groups.items()]
        return sorted(timed, key=lambda each: -each[2])

    def _by_layer(self, laps: list[Lap], total: int) -> Iterable[str]:
        for layer, _, time in self._ranked(laps, lambda lap: lap.layer):
            if layer and time >= _SMALLEST_SHARE * total:
                yield _row(time, total, f"in {layer}")

    def _by_line(self, laps: list[Lap], total: int) -> Iterable[str]:
        rest = total
        for line, group, line_time in self._ranked(laps, lambda lap: lap.line):
            notable = []
            for (op, kind), same, time in self._ranked(group, lambda lap: (lap.op, lap.kind)):
                copies = sum(self.copies[lap] for lap in same)
                if time >= _SMALLEST_SHARE * total or copies or kind == "fallback":
                    marks = ", ".join(filter(None, [kind, f"copy x {copies}" if copies else ""]))
                    notable.append(f"{'':19}{_time(time):>12}  {op}" + (f" [{marks}]" if marks else ""))
            if notable or line_time >= _SMALLEST_SHARE * total:
                rest -= line_time
                yield from [_row(line_time, total, line), *notable]
        if rest > 1:
            yield _row(rest, total, "other lines")


def _row(nanoseconds: int, total: int, text: str) -> str:
    return f"{_time(nanoseconds):>12} {nanoseconds / total:4.0%}  {text}"


def _time(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:,.3f} ms"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
