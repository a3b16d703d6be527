#!/usr/bin/env python3
"""Measures the published figures on this machine, and writes them into docs/performance.md and the README.

A section is a script that prints Markdown. Its output replaces what stands between the section's two comments
in the page, above a line with the command and the CPU. Where the README has those comments too, it gets the
output's first paragraph. Arguments after the name of a single section go to its script.
"""

import argparse
import importlib.metadata
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent

#: By section: the script with its arguments, and the name of the chart that it draws.
SECTIONS = {
    "loops": ("run.py", "performance.svg"),
    "batches": ("run.py --batches", "batches.svg"),
    "programs": ("whole_programs.py", None),
    "callers": ("embedding.py", None),
    "gradients": ("gradient_memory.py", "gradients.svg"),
    "kernels": ("kernels.py", None),
    "compiling": ("compile_time.py", None),
}
#: These need other people's models and runtimes, so they are measured only when named.
ON_REQUEST = {
    "generation": ("generation.py", None),
    "models": ("models/compare.py", None),
    "pipelines": ("models/compare.py", None),
}


def machine() -> str:
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", first_core, re.MULTILINE))
    vectors = "AVX-512" if "avx512f" in cpu["flags"] else "AVX2" if "avx2" in cpu["flags"] else "no AVX2"
    kind = f"family {cpu['cpu family']}, model {cpu['model']}, {vectors}"
    return f"{len(os.sched_getaffinity(0))} cores of {cpu['model name']} ({kind})"


def replace(page: Path, section: str, text: str) -> None:
    between = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- end of {section} -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"\n{text}\n\n", page.read_text()))


def publish(section: str, arguments: list[str], root: Path) -> None:
    """A script that fails leaves the section's figures and its chart as they were."""
    command, chart = (SECTIONS | ON_REQUEST)[section]
    script, *words = command.split()
    with tempfile.TemporaryDirectory() as scratch:
        drawn = Path(scratch, "chart.svg")
        words += [*arguments, *(["--chart", str(drawn)] if chart else [])]
        figures = subprocess.check_output([sys.executable, HERE / script, *words], text=True).strip()
        if chart:
            (root / "docs" / chart).write_bytes(drawn.read_bytes())
    typed = shlex.join(["./dev", "bench", section, *("FOLDER" if os.path.isdir(a) else a for a in arguments)])
    tensorflow, jax = map(importlib.metadata.version, ("tensorflow", "jax"))
    source = f"`{typed}` on {machine()}"
    caption = f"*Measured by {source}, with TensorFlow {tensorflow} and JAX {jax}.*"
    replace(root / "docs/performance.md", section, f"{figures}\n\n{caption}")
    headline = figures.partition("\n\n")[0]
    replace(root / "README.md", section, f"- {headline} *({source}.)*")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=HERE.parent, help="the folder with README.md and docs/")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=f"any of {', '.join(SECTIONS | ON_REQUEST)}")
    options = parser.parse_args()
    sections = [word for word in options.words if word in SECTIONS | ON_REQUEST]
    arguments = options.words[len(sections) :]
    if sections != options.words[: len(sections)] or (arguments and len(sections) != 1):
        parser.error(f"name sections, or one section and its arguments: {', '.join(SECTIONS | ON_REQUEST)}")
    failed = []
    for section in sections or SECTIONS:
        start = time.monotonic()
        try:
            publish(section, arguments, options.root)
        except subprocess.CalledProcessError:
            failed.append(section)
        print(f"{section}: {'failed' if section in failed else 'written'}, {time.monotonic() - start:.0f} s")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
