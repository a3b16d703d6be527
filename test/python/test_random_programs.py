"""A quick slice of the random programs. `python -m random_programs` runs and shrinks any number."""

import re

import pytest
from random_programs.compare import Unusable, check
from random_programs.generate import generate
from random_programs.shrink import shrink

# TensorFlow 2.21 deadlocks while it traces this program, which only the command line's time limit survives.
HANGS_TENSORFLOW = {16}


@pytest.mark.parametrize(
    ("seeds", "backend", "with_fault"),
    [(range(0, 60), "native", False), (range(60, 120), "native", False), (range(120, 160), "native", True)],
    ids=str,
)
def test_programs_agree_with_tensorflow(seeds, backend, with_fault):
    outcomes = {}
    for seed in sorted(set(seeds) - HANGS_TENSORFLOW):
        try:
            outcomes[seed] = check(generate(seed, with_fault).source(), backend, with_fault)
        except Unusable:
            continue
    assert {seed: failure for seed, failure in outcomes.items() if failure} == {}
    assert len(outcomes) >= 0.8 * len(seeds)


def test_shrinking_keeps_little_but_the_cause():
    program = next(
        p
        for p in map(generate, range(100))
        if "\n    v" in p.source() and "cumsum" in p.source() and len(p.source()) > 4000
    )
    small = shrink(program, lambda source: "cumsum" in source).source()
    computed = re.findall(r"^ +v\d+ = (?!x_)(.*)", small, re.MULTILINE)
    assert len(computed) == 1 and "cumsum" in computed[0]
