"""`f.explain(...)`: what the compiler made of a function."""

import functools
import html
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from ._backend import ArrayFacts, Facts, LoopFacts, TapeFacts
from ._errors import UnsupportedError
from ._tensorflow._compile import compile_source
from ._tensorflow._export import Source
from ._tensorflow._places import Origin
from ._tensorflow._program import Program

_STORAGE = {
    "none": "not stored",
    "dense": "one block of memory, written in place",
    "buffer": "a tensor of fixed capacity, enlarged when a run overflows it",
    "general": "a tensor per element",
}


def explain(program: Program, find_inputs: Callable[[], Sequence[Any] | None]) -> "Report":
    """If a call would compile again for the shapes of its inputs, the report is of that code."""
    source, backend = program.source, program.settings.backend
    try:
        facts = program.executable().facts
        if facts.gains_from_shapes() and (inputs := find_inputs()):
            source = source.for_shapes_of(inputs)
            facts = compile_source(source, backend).facts
        return Report(source, backend, facts, refused=False)
    except UnsupportedError:
        source = source.with_options(fallback=True)
        return Report(source, backend, compile_source(source, backend).facts, refused=True)


def _amount(sizes: list[int]) -> str:
    known, others = sum(size for size in sizes if size > 0), sizes.count(-1)
    unknown = f"{others} {'value' if others == 1 else 'values'} whose size is found at run time"
    return f"{known:,} bytes" if not others else f"{known:,} bytes and {unknown}" if known else unknown


class Report:
    """Plain text under `str()`, and HTML in a notebook. The wording is for people, and may change."""

    def __init__(self, source: Source, backend: str, facts: Facts, refused: bool) -> None:
        self._source, self._backend, self._facts, self._refused = source, backend, facts, refused

    @functools.cached_property
    def stages(self) -> dict[str, str]:
        """The program's IR after each stage of the compiler, in order. Compiles it again."""
        source = self._source.with_options(keep_stages=True)
        return dict(compile_source(source, self._backend).facts.stages)

    def __str__(self) -> str:
        lines = [self._title()]
        for heading, entries in self._sections():
            lines += ["", heading]
            for title, details in entries:
                lines += [f"  {title}", *(textwrap.indent(detail, "    ") for detail in details)]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{html.escape(self._title())}</b></p>"]
        for heading, entries in self._sections():
            parts.append(f"<p>{html.escape(heading)}</p><ul>")
            for title, details in entries:
                items = "".join(f"<li>{html.escape(detail)}</li>" for detail in details)
                parts.append(f"<li><code>{html.escape(title)}</code><ul>{items}</ul></li>")
            parts.append("</ul>")
        return f"<div>{''.join(parts)}</div>"

    def _title(self) -> str:
        how = "loaded from the cache" if self._facts.from_cache else "compiled"
        return f"{self._source.name}: {how} in {self._facts.seconds * 1000:.0f} ms, {self._backend} back end"

    def _sections(self) -> list[tuple[str, list[tuple[str, list[str]]]]]:
        arrays = [(self._where(array.origin), self._details(array)) for array in self._facts.arrays]
        host_ops = dict.fromkeys(f"{origin[0]} at {self._where(origin)}" for origin in self._facts.host_ops)
        left = "Ops not compiled, which fallback=False refuses" if self._refused else "Ops left to TensorFlow"
        tapes = [(self._where(tape.loop), self._kept(tape)) for tape in self._facts.tapes]
        loops = [(self._where(loop.loop), [self._split(loop)]) for loop in self._facts.loops]
        on_gpu = [
            (self._where(part.loop), [self._split(part, "stays on the CPU")]) for part in self._facts.on_gpu
        ]
        return [
            *([("On the GPU:", on_gpu)] if on_gpu else []),
            *([("Loops:", loops)] if loops else []),
            ("Arrays:" if arrays else "Arrays: none", arrays),
            *([("Loops that keep values for a gradient:", tapes)] if tapes else []),
            (f"{left}:" if host_ops else f"{left}: none", [(entry, []) for entry in host_ops]),
        ]

    def _details(self, array: ArrayFacts) -> list[str]:
        shape = "of unknown rank"
        if array.shape is not None:
            shape = f"[{', '.join('?' if size < 0 else str(size) for size in array.shape)}]"
        meaning = f" ({_STORAGE[array.storage]})" if array.storage in _STORAGE else ""
        copies = [
            f"copied at {self._where(update)}\n  because the old version is used at {self._where(use)}"
            for update, use in array.copies
        ]
        return [
            f"elements: {array.dtype} {shape}",
            f"length: {'found at run time' if array.length is None else array.length}",
            f"storage: {array.storage}{meaning}",
            *(copies or ["copies: none"]),
        ]

    def _split(self, loop: LoopFacts, otherwise: str = "not split") -> str:
        if loop.culprit:
            return f"{otherwise}: {loop.culprit[0]} {loop.text}\n  at {self._where(loop.culprit)}"
        return loop.text if loop.is_split else f"{otherwise}: {loop.text}"

    def _kept(self, tape: TapeFacts) -> list[str]:
        lines: dict[str, list[int]] = {}
        for origin, size in tape.values:
            lines.setdefault(self._where(origin), []).append(size)
        ranked = sorted(lines.items(), key=lambda line: (min(line[1]) >= 0, -sum(line[1])))
        return [
            f"each iteration keeps {_amount([size for _, size in tape.values])}",
            *(f"  {_amount(sizes)} from {line}" for line, sizes in ranked),
            *(
                f"not repeated, so its results are kept: {entry}"
                for entry in dict.fromkeys(
                    f"{origin[0]} at {self._where(origin)}" for origin in tape.unrepeated
                )
            ),
        ]

    def _where(self, origin: Origin) -> str:
        place = self._source.places.find(origin)
        if place is None:
            return f"node '{origin[1]}'" if origin[1] else "an argument"
        return f"{os.path.basename(place.file)}:{place.line}: {place.code}".removesuffix(": ")
