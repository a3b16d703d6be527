"""Rewrites the last section of docs/ops.md from the ops that the built package compiles."""

import pathlib

from tensorspool import _core

PAGE = pathlib.Path(__file__).parents[1] / "docs" / "ops.md"
HEADING = "## Compiled ops\n"


def current_page() -> str:
    families = _core.supported_ops()
    lines = [
        f"`tools/update_ops_page.py` writes this list of {sum(map(len, families.values()))} ops.",
        "",
        "| Family | Ops |",
        "|---|---|",
        *(f"| {family} | {', '.join(sorted(ops))} |" for family, ops in families.items()),
    ]
    return PAGE.read_text().partition(HEADING)[0] + HEADING + "\n" + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page())
