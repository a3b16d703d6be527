"""A quick slice of the random programs. `python -m random_programs` runs and shrinks any number."""

import pathlib
import re
import subprocess
import sys

import pytest
from random_programs.generate import generate
from random_programs.shrink import shrink


@pytest.mark.parametrize(
    ("first", "count", "options"),
    [
        (0, 110, []),
        (110, 50, ["--in-graph"]),
        (160, 50, ["--fault"]),
        (210, 30, ["--unoptimised"]),
        (240, 20, ["--backend", "xla"]),
    ],
    ids=str,
)
def test_programs_agree_with_tensorflow(first, count, options, tmp_path):
    # The command line survives a program on which TensorFlow deadlocks.
    arguments = ["--first", str(first), "--count", str(count), "--out", str(tmp_path), *options]
    run = subprocess.run(
        [sys.executable, "-m", "random_programs", *arguments],
        cwd=pathlib.Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr[-2000:]
    assert int(re.search(r"(\d+) agreed", run.stdout)[1]) >= 0.8 * count


def test_shrinking_keeps_little_but_the_cause():
    program = next(
        p
        for p in map(generate, range(100))
        if "\n    v" in p.source() and "cumsum" in p.source() and len(p.source()) > 4000
    )
    small = shrink(program, lambda source: "cumsum" in source).source()
    computed = re.findall(r"^ +v\d+ = (?!x_)(.*)", small, re.MULTILINE)
    assert len(computed) == 1 and "cumsum" in computed[0]
