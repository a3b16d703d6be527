"""Timings as Markdown tables and as a chart."""

import math
from statistics import geometric_mean

from measure import Timing

Row = dict[str, Timing]  # By mode.


def milliseconds(timing: Timing, seconds: float) -> str:
    return timing.failure or (f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}")


def best_peer(row: Row) -> float:
    return min(row[mode].seconds for mode in ("graph", "xla", "jax") if not row[mode].failure)


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] + ["---:"] * (len(heading) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def ratio_table(heading: list[str], cells: dict[str, list[str]], ratios: list[dict[str, float]]) -> str:
    """Each program's cells and ratios, then the ratios' geometric means."""
    rows = [
        [f"`{name}`", *texts, *(f"{column[name]:.2f}" if name in column else "-" for column in ratios)]
        for name, texts in cells.items()
    ]
    means = [f"**{geometric_mean(column.values()):.2f}**" if column else "-" for column in ratios]
    return table(heading, [*rows, ["Geometric mean", *[""] * (len(heading) - len(means) - 1), *means]])


def markdown(rows: dict[str, Row], kind: str) -> str:
    """A sentence that sums up, then the tables."""

    def cells(modes: tuple[str, ...], field: str) -> dict[str, list[str]]:
        return {
            name: [milliseconds(row[m], getattr(row[m], field)) for m in modes] for name, row in rows.items()
        }

    def ratios(above: str, below: str, field: str = "seconds") -> dict[str, float]:
        return {
            name: getattr(row[above], field) / getattr(row[below], field)
            for name, row in rows.items()
            if not row[above].failure and not row[below].failure
        }

    # Beside tf.function alone, any compiler's gain would swamp the mean.
    over_best = {
        name: best_peer(row) / row["spool"].seconds
        for name, row in rows.items()
        if not (row["xla"].failure and row["jax"].failure)
    }
    over_plain = ratios("graph", "spool").values()
    span = f"{min(over_plain):,.1f} to {max(over_plain):,.0f}"
    summary = f"{len(rows)} {kind} run {span} times as fast as under `tf.function`"
    if over_best:
        mean = geometric_mean(over_best.values())
        summary += f", and {mean:.1f} times as fast as the best of that, XLA and JAX (geometric mean)"
    modes, heading = ("graph", "xla", "jax", "spool"), ["tf.function", "XLA", "JAX", "tensorspool"]
    tables = [
        ratio_table(
            ["Milliseconds for a call", *heading, "Speed-up over the best", "Cost of unknown sizes"],
            cells(modes, "seconds"),
            [over_best, ratios("unknown", "spool")],
        ),
        ratio_table(
            ["Milliseconds for the first call", *heading, "Share of XLA's"],
            cells(modes, "first_call"),
            [ratios("spool", "xla", "first_call")],
        ),
        ratio_table(
            ["Milliseconds for a call, XLA back end", '`backend="xla"`', "Speed-up over `jit_compile=True`"],
            cells(("spool-xla",), "seconds"),
            [ratios("xla", "spool-xla")],
        ),
    ]
    return "\n".join([f"{summary}.\n", *tables])


def chart(rows: dict[str, Row]) -> str:
    """An SVG dot plot of speed-ups over tf.function, on a logarithmic scale."""
    series = {"xla": ("XLA", "#e69f00"), "jax": ("JAX", "#009e73"), "spool": ("tensorspool", "#0072b2")}
    gains = {
        (line, mode): math.log10(row["graph"].seconds / row[mode].seconds)
        for line, row in enumerate(rows.values())
        for mode in series
        if not row[mode].failure
    }
    low, high = math.floor(min(0, *gains.values())), math.ceil(max(1, *gains.values()))
    left, right, top, pitch = 150, 630, 56, 22
    bottom = top + pitch * len(rows)

    def x(gain: float) -> float:
        return round(left + (right - left) * (gain - low) / (high - low), 1)

    def text(x: float, y: float, content: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{content}</text>'

    def dot(x: float, y: float, mode: str) -> str:
        return f'<circle cx="{x}" cy="{y}" r="{6 if mode == "spool" else 4}" fill="{series[mode][1]}"/>'

    parts = ['<rect width="100%" height="100%" fill="white"/>', text(left, 18, "Speed-up over tf.function")]
    for place, mode in enumerate(series):
        parts += [dot(left + 6 + 70 * place, 36, mode), text(left + 17 + 70 * place, 40, series[mode][0])]
    for power in range(low, high + 1):
        parts.append(f'<path d="M{x(power)} {top}V{bottom}" stroke="#ccc"/>')
        parts.append(text(x(power), bottom + 16, f"{10**power:,}×", "middle"))
    for line, name in enumerate(rows):
        y = top + pitch * (line + 0.5)
        parts += [f'<path d="M{left} {y}H{right}" stroke="#eee"/>', text(left - 12, y + 4, name, "end")]
    parts += [
        dot(x(gain), top + pitch * (line + 0.5), mode) for (line, mode), gain in reversed(gains.items())
    ]
    size = f'width="{right + 40}" height="{bottom + 26}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *parts, "</svg>\n"])
