"""The programs of random_batches.py with `device="cuda"`: `python -m random_batches_on_gpu FIRST COUNT`."""

import functools

import random_batches
import tensorflow as tf
from comparing import compiled
from on_gpu import activity


def check(seed, kind=random_batches.Program):
    """Returns where the program ran."""
    program = kind(seed)
    arguments, tolerance = program.arguments(), 3e-3 if program.dtype == "float32" else 1e-9
    try:
        want = random_batches.outcome(program.function(tf.function), arguments)
    except (ValueError, TypeError):
        return "not traced"
    if fails := isinstance(want, str):
        want = random_batches.outcome(program.function(compiled), arguments)
    with activity() as counts:
        got = random_batches.outcome(program.function(functools.partial(compiled, device="cuda")), arguments)
    random_batches.assert_alike(got, want, tolerance)
    place = "launched" if counts["launches"] else "on the CPU"
    return place + (", failing" if fails else ", given up" if counts["given_up"] else "")


if __name__ == "__main__":
    random_batches.main(check)
