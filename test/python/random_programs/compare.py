"""Runs a program's text under tf.function and under tensorspool."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

import tensorspool

from .program import HALVES
from .support import deserialized


class Unusable(Exception):
    """There is nothing to compare: TensorFlow fails on the program, or the XLA back end declines it."""


class Traced:
    """A program's graph, arguments and variables. Both sides share it, since tracing is slow."""

    def __init__(self, source):
        module, self.has_threads = {}, "tally(" in source
        exec(compile(source, "<random program>", "exec"), module)
        arguments = module["ARGUMENTS"]
        self.initial = {i: x.array() for i, x in enumerate(arguments) if x.signature == "variable"}
        self.variables = {i: tf.Variable(x) for i, x in self.initial.items()}
        self.given = [x for x in arguments if x.signature != "variable"]
        self.tensors = [tf.constant(x.array()) for x in self.given]
        self.signature = [x.spec() for x in self.given]

        def program(*tensors):
            rest = iter(tensors)
            return module["program"](
                *(self.variables[i] if i in self.variables else next(rest) for i in range(len(arguments)))
            )

        self.function = tf.function(program, input_signature=self.signature, autograph=False)

    def under(self, decorator, inner=None, **options):
        """A function that calls the program. TensorFlow cannot trace every such call, so it gets one too."""
        return decorator(
            lambda *tensors: (inner or self.function)(*tensors),
            input_signature=self.signature,
            autograph=False,
            **options,
        )

    def without_grappler(self):
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        try:
            return self.twice(self.under(tf.function))
        finally:
            tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})

    def side_by_side(self, function):
        """The results of two threads that call the function, while this one adds to its variable."""
        with ThreadPoolExecutor(2) as pool:
            calls = [pool.submit(function, *self.tensors) for _ in range(8)]
            for variable in [*self.variables.values()] * 30:
                variable.assign_add(np.full(variable.shape, 1000, np.int32))
        return [x for call in calls for x in call.result()]

    def twice(self, function):
        """The results of two calls and the variables after them, or the error. Results are read last of all,
        to catch a call that changes the results of an earlier one."""
        for i, variable in self.variables.items():
            variable.assign(self.initial[i].copy())
        try:
            again = self.side_by_side if self.has_threads else lambda function: function(*self.tensors)
            results = [*function(*self.tensors), *again(function), *self.variables.values()]
        except (tf.errors.OpError, tensorspool.UnsupportedError) as error:
            return error
        return [opened(x).numpy() for x in results]


def opened(result):
    """A variant holds a sparse tensor."""
    return tf.sparse.to_dense(deserialized(result, tf.float32)) if result.dtype == tf.variant else result


def difference(found, expected, tolerance):
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"is {found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.name in HALVES:
        wrong = np.asarray(found.astype(np.float32) != expected.astype(np.float32))
    elif expected.dtype.kind in "fc":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        wrong = ~np.isclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
    else:
        wrong = np.asarray(found != expected)
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0].tolist())
        return f"has {found[place]} for {expected[place]} at {place}; {wrong.sum()} of {wrong.size} differ"
    return None


def wrong_value(found, expected, tolerance):
    for i, (x, y) in enumerate(zip(found, expected, strict=True)):
        if text := difference(np.asarray(x), np.asarray(y), tolerance):
            return f"wrong value: result {i} {text}"
    return None


def check(
    source, backend="native", with_fault=False, optimise=True, in_graph=False, on_our_turn=lambda: None
):
    """None if tensorspool agrees with TensorFlow, else "kind of failure: details"."""
    try:
        traced = Traced(source)
        reference = traced.under(tf.function)
        reference.get_concrete_function()
    except Exception as error:
        raise Unusable(f"{type(error).__name__}: {error}") from error
    expected = traced.twice(reference)
    # Without a planted fault, an error is one of TensorFlow's defects, mostly in the gradients of arrays.
    if isinstance(expected, Exception) and not (
        with_fault and isinstance(expected, tf.errors.InvalidArgumentError)
    ):
        raise Unusable(expected.message[-250:])

    on_our_turn()
    options = {"backend": backend, "fallback": "exchange_in_callback" in source}
    if not optimise:
        options["_compiler"] = {"optimize": False}
    ours = traced.under(tensorspool.function, **options)
    found = traced.twice(traced.under(tf.function, ours) if in_graph else ours)
    if isinstance(found, tensorspool.UnsupportedError):
        if backend == "xla":
            raise Unusable(str(found))
        return f"unsupported: {found}"
    if not all(
        np.array_equal(x.numpy(), given.array())
        for x, given in zip(traced.tensors, traced.given, strict=True)
    ):
        return "changed argument: an argument was written to"
    if isinstance(expected, Exception):
        return None if type(found) is type(expected) else f"missing error: {expected.message[-250:]}"
    if isinstance(found, Exception):
        return f"{type(found).__name__}: {found}"
    tolerance = (
        2e-3
        if any(word in source for word in ("float32", "complex64", "float16", "digest", "gradients"))
        else 1e-9
    )
    if failure := wrong_value(found, expected, tolerance):
        plain = traced.without_grappler()
        if not isinstance(plain, Exception) and not wrong_value(found, plain, tolerance):
            raise Unusable(f"TensorFlow agrees only without its graph optimiser: {failure}")
    return failure
