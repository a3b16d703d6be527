"""Random programs as the step of a longer loop: its gradient grows with the steps, and obeys a tiny limit.

RANDOM_GRADIENTS=100 in the environment tries that many programs.
"""

import itertools
import os
import re

import numpy as np
import pytest
import tensorflow as tf
from comparing import compiled
from random_programs.compare import Traced, wrong_value
from random_programs.generate import generate
from random_programs.support import digest

from tensorspool import _core


def sources():
    for seed in itertools.count():
        program = generate(seed)
        if program.differentiate:  # It then avoids what TensorFlow cannot differentiate.
            program.differentiate = False
            source = program.source()
            if (
                "loop(" in source
                and not re.search("tally|callback", source)
                and "float" in source
                and "GradientTape" not in source
                and len(source) < 3000
            ):
                yield pytest.param(source, id=str(seed))


def slope_of_many_steps(traced):
    """Each step reads a row, runs the program under a branch, and appends what it gives to an array."""

    def step(rows, i, state, seen):
        nudge = state + tf.reduce_sum(rows[i] * tf.gather(rows, i // 2))
        nudge -= tf.stop_gradient(nudge)  # Zero, so that the program's exact values stay exact.
        results = traced.function(
            *(x + tf.cast(nudge, x.dtype) if x.dtype.is_floating else x for x in traced.tensors)
        )
        state = tf.sin(state + sum(digest(x) for x in results if x.dtype.is_floating) / 16)
        return state, seen.write(seen.size(), state * rows[i])

    def slope(rows):
        def body(i, *old):
            return i + 1, *tf.cond(i % 4 == 3, lambda: old, lambda: step(rows, i, *old))

        with tf.GradientTape() as tape:
            tape.watch(rows)
            seen = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
            _, _, seen = tf.while_loop(lambda i, *_: i < tf.shape(rows)[0], body, (0, 0.0, seen))
            loss = digest(seen.stack())
        return [loss, tf.convert_to_tensor(tape.gradient(loss, rows))]

    return tf.function(slope, input_signature=[tf.TensorSpec([None, 256])], autograph=False)


def run(traced, function, steps):
    """The results and the variables, and the bytes that were allocated."""
    for position, variable in traced.variables.items():
        variable.assign(traced.initial[position].copy())
    rows = tf.constant(np.random.default_rng(0).normal(0, 0.05, (steps, 256)), tf.float32)
    _core.take_traffic()
    results = function(rows)
    return [x.numpy() for x in (*results, *traced.variables.values())], _core.take_traffic()[0]


@pytest.mark.parametrize(
    "source", list(itertools.islice(sources(), int(os.environ.get("RANDOM_GRADIENTS", "3"))))
)
def test_growth_and_a_tiny_limit(source):
    traced = Traced(source)
    slope = slope_of_many_steps(traced)

    def under(limit):
        return compiled(
            lambda rows: slope(rows),
            input_signature=slope.input_signature,
            autograph=False,
            gradient_memory=limit,
        )

    try:
        reference, _ = run(traced, slope, 8)
    except (tf.errors.OpError, TypeError, ValueError, LookupError) as error:
        pytest.skip(f"TensorFlow fails: {str(error)[:100]}")
    unlimited = under(None)
    assert wrong_value(run(traced, unlimited, 8)[0], reference, 5e-3) is None
    expected, few = run(traced, unlimited, 80)
    assert run(traced, unlimited, 800)[1] < 20 * few

    limit = 1
    for _ in range(6):
        try:
            found, _ = run(traced, under(limit), 80)
            break
        except tf.errors.ResourceExhaustedError as error:
            limit = 3 * int(re.search(r"at least (\d+)", error.message)[1]) // 2
    else:
        pytest.fail("The least limit that the errors name never does")
    assert wrong_value(found, expected, 1e-4) is None
