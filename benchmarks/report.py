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


def markdown(rows: dict[str, Row]) -> str:
    modes = ("graph", "xla", "jax", "spool")
    heading = ["tf.function", "XLA", "JAX", "tensorspool"]
    steady = ratio_table(
        ["Milliseconds a call", *heading, "Speed-up over the best", "Cost of unknown lengths"],
        {name: [milliseconds(row[m], row[m].seconds) for m in modes] for name, row in rows.items()},
        [
            # Beside tf.function alone, any compiler's gain would swamp the mean.
            {
                name: best_peer(row) / row["spool"].seconds
                for name, row in rows.items()
                if not (row["xla"].failure and row["jax"].failure)
            },
            {name: row["unknown"].seconds / row["spool"].seconds for name, row in rows.items()},
        ],
    )
    with_xla = {name: row for name, row in rows.items() if not row["xla"].failure}
    first = ratio_table(
        ["Milliseconds for the first call", *heading, "Share of XLA's"],
        {name: [milliseconds(row[m], row[m].first_call) for m in modes] for name, row in rows.items()},
        [{name: row["spool"].first_call / row["xla"].first_call for name, row in with_xla.items()}],
    )
    return f"{steady}\n{first}"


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
    left, right, top, pitch = 130, 610, 56, 22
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
