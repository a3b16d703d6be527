"""Times programs under one or more frameworks, in the calling process."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Timing:
    seconds: float = float("inf")  # The quickest call.
    first_call: float = float("inf")  # Tracing and compiling included.
    results: list[np.ndarray] = field(default_factory=list)
    failure: str = ""  # What stands in the table in place of a time.


def bind(mode: str, name: str, scale: float) -> Callable | None:
    """The program, wrapped for the mode, with its inputs. None if it is not written for that mode."""
    import catalogue
    import tensorflow as tf

    program = catalogue.PROGRAMS[name]
    inputs = program.inputs(scale)
    if mode == "jax":
        import jax
        import programs_jax

        jax.config.update("jax_cpu_enable_async_dispatch", False)  # Spares JAX a change of thread per call.
        twin = getattr(programs_jax, name, None)
        return twin and functools.partial(jax.jit(twin), *map(jax.device_put, inputs.values()))
    if mode in ("graph", "xla"):
        function = tf.function(program.function, jit_compile=mode == "xla")
    else:
        import tensorspool

        signature = [
            tf.TensorSpec([None, *x.shape[1:]] if key in program.sequences else x.shape, x.dtype)
            for key, x in inputs.items()
        ]
        options = {"spool": {}, "unknown": {"input_signature": signature}, "spool-xla": {"backend": "xla"}}
        function = tensorspool.function(program.function, fallback=False, **options[mode])
    return functools.partial(function, *map(tf.constant, inputs.values()))


def timed(call: Callable) -> tuple[float, list[np.ndarray]]:
    start = time.perf_counter()
    results = call()
    arrays = [np.asarray(x) for x in (results if isinstance(results, list | tuple) else [results])]
    return time.perf_counter() - start, arrays


def measure(mode: str, name: str, scale: float, seconds: float) -> Timing:
    import tensorflow as tf

    import tensorspool

    call = bind(mode, name, scale)
    if call is None:
        return Timing(failure="-")
    try:
        first_call, results = timed(call)
    except {"xla": tf.errors.OpError, "spool-xla": tensorspool.UnsupportedError}.get(mode, ()):
        return Timing(failure="refused")
    until = time.perf_counter() + seconds
    times = [timed(call)[0]]
    while time.perf_counter() < until:
        times.append(timed(call)[0])
    return Timing(min(times), first_call, results)


def measure_all(modes: list[str], names: list[str], scale: float, seconds: float) -> dict[tuple, Timing]:
    import catalogue
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")  # Wrapping one function many times draws warnings about retracing.
    # So that no mode pays for filling AutoGraph's cache, or for its own start-up.
    for name in names:
        program = catalogue.PROGRAMS[name]
        tf.function(program.function).get_concrete_function(*map(tf.constant, program.inputs(scale).values()))
    for mode in modes:
        timed(bind(mode, "moving_score", 0))
    return {(name, mode): measure(mode, name, scale, seconds) for name in names for mode in modes}
