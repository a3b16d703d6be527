"""Compares compiled ops with TensorFlow's, one row of a table at a time.

A table is a file `table_*.py` beside this one with a list `ROWS`:

    ROWS = [
        row(tf.transpose, floats(2, 3), [1, 0]),
        row(lambda x: tf.transpose(x, [1, 0]), floats(0, 3)),
        fails(tf.transpose, floats(2, 3), [1, 1]),
        row(op("Pack", axis=1), Many(floats(2), floats(2))),
    ]

Inputs are whatever `tf.constant` takes, and reach the function as tensors. Each row runs in every mode of
`MODES`, with many rows in one compiled function.
"""

import dataclasses
import functools
import importlib
import inspect
import pathlib
import zlib
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import tensorspool

# What the compiler knows of the inputs: their values, shapes, ranks or only their types.
MODES = ("constant", "static", "unknown_dims", "unknown_rank")
_ROWS_PER_FUNCTION = 40
_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "complex64": 1e-5}


@dataclasses.dataclass(frozen=True)
class Variable:
    """An input that arrives as a fresh tf.Variable. Its final value is compared too."""

    value: object


class Many:
    """An input that arrives as a list of tensors."""

    def __init__(self, *values):
        self.values = values


@dataclasses.dataclass(frozen=True)
class Row:
    function: Callable
    inputs: tuple
    where: str
    must_fail: bool = False
    tolerance: float | None = None
    needs: str = "unknown_rank"
    graph: bool = False
    message: str = ""


def _caller():
    frame = inspect.currentframe()
    while frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return f"{pathlib.Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def row(function, *inputs, **options):
    """A call that must give TensorFlow's result.

    tolerance: relative to each value and to the largest; 0 is equal bits. The default suits the dtype.
    needs:     the last of `MODES` that the function can be traced in.
    graph:     take the right answer from tf.function, rather than from running eagerly.
    """
    return Row(function, inputs, _caller(), **options)


def fails(function, *inputs, **options):
    """A call that must raise the kind of error that TensorFlow's kernel does, with `message` in its text."""
    return Row(function, inputs, _caller(), must_fail=True, **options)


def op(name, **attributes):
    """The raw op as a function of its inputs, in their order."""
    raw = getattr(tf.raw_ops, name)
    keywords = list(inspect.signature(raw).parameters)[: len(op_def_registry.get(name).input_arg)]

    def call(*inputs):
        return raw(**dict(zip(keywords, inputs, strict=True)), **attributes)

    call.__name__ = f"{name}({attributes})"
    return call


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr((key, _caller())).encode()))


def floats(*shape, dtype=np.float32, low=-2.0, high=2.0, seed=0):
    """Uniform values, which depend only on the arguments and the calling line."""
    generator = _generator(shape, low, high, seed)
    values = generator.uniform(low, high, shape)
    dtype = tf.as_dtype(dtype)
    if dtype.is_complex:
        values = values + 1j * generator.uniform(low, high, shape)
    return np.asarray(values).astype(dtype.as_numpy_dtype)


def integers(*shape, dtype=np.int32, low=0, high=100, seed=0):
    values = _generator(shape, low, high, seed).integers(low, high, shape)
    return np.asarray(values).astype(tf.as_dtype(dtype).as_numpy_dtype)


def of_each_size(*shape):
    """One array for each way that elements are stored: 1, 2, 4, 8 and 16 bytes, and strings."""
    numbers = [floats(*shape, dtype=dtype) for dtype in (tf.float16, tf.float32, tf.float64, tf.complex128)]
    return [integers(*shape, dtype=np.int8), *numbers, integers(*shape).astype(bytes).astype(object)]


@functools.cache
def tables():
    """Each table's rows, by its name."""
    paths = sorted(pathlib.Path(__file__).parent.glob("table_*.py"))
    return {path.stem.removeprefix("table_"): importlib.import_module(path.stem).ROWS for path in paths}


def _spec(tensor, mode):
    shape = {"static": tensor.shape, "unknown_dims": [None] * tensor.shape.rank, "unknown_rank": None}[mode]
    return tf.TensorSpec(shape, tensor.dtype)


def _argument(value, mode):
    if isinstance(value, Many):
        return [tf.constant(each) for each in value.values]
    if isinstance(value, Variable):
        initial = tf.constant(value.value)
        shape = initial.shape if mode == "constant" else _spec(initial, mode).shape
        return tf.Variable(initial, shape=shape)
    return tf.constant(value)


def _result(row, arguments):
    """What the row returns, as a flat list of tensors."""
    leaves = tf.nest.flatten(row.function(*arguments), expand_composites=True)
    return [
        tf.convert_to_tensor(leaf)
        for leaf in leaves
        if leaf is not None and not isinstance(leaf, tf.Operation)
    ]


class _Batch:
    """Rows as one function, with fresh variables."""

    def __init__(self, rows, mode):
        self.rows, self.mode = rows, mode
        self.arguments = [[_argument(value, mode) for value in row.inputs] for row in rows]
        self.leaves = tf.nest.flatten(self.arguments)
        self.fed = [leaf for leaf in self.leaves if isinstance(leaf, tf.Tensor) and mode != "constant"]

    def wrapped_by(self, decorator, **options):
        def body(*fed):
            fed = iter(fed)

            def traced(leaf):
                if isinstance(leaf, tf.Variable):
                    return leaf
                return tf.constant(leaf.numpy(), leaf.dtype) if self.mode == "constant" else next(fed)

            arguments = tf.nest.pack_sequence_as(self.arguments, [traced(leaf) for leaf in self.leaves])
            return [_result(row, own) for row, own in zip(self.rows, arguments, strict=True)]

        signature = [_spec(tensor, self.mode) for tensor in self.fed]
        return decorator(body, input_signature=signature, autograph=False, **options)

    def _with_variables(self, results):
        return [
            [
                np.asarray(value)
                for value in result + [each.read_value() for each in own if isinstance(each, tf.Variable)]
            ]
            for result, own in zip(results, self.arguments, strict=True)
        ]

    def run(self, decorator, **options):
        return self._with_variables(self.wrapped_by(decorator, **options)(*self.fed))

    def run_eagerly(self):
        return self._with_variables(
            [_result(row, own) for row, own in zip(self.rows, self.arguments, strict=True)]
        )


_references = {}


def _reference(row):
    """TensorFlow's arrays for the row, or its error."""
    if id(row) not in _references:
        batch = _Batch([row], row.needs if row.graph else "static")
        try:
            (outcome,) = batch.run(tf.function) if row.graph else batch.run_eagerly()
        except tf.errors.OpError as error:
            outcome = error
        _references[id(row)] = row, outcome
    return _references[id(row)][1]


def _difference(got, want, tolerance):
    if (got.dtype, got.shape) != (want.dtype, want.shape) and not (got.dtype.kind == want.dtype.kind == "S"):
        return f"got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
    if want.dtype.kind in "biuOS":
        same = got == want
    else:
        if tolerance is None:
            tolerance = _TOLERANCES.get(want.dtype.name, 1e-11)
        wide = np.complex128 if want.dtype.kind == "c" else np.float64
        got, want = got.astype(wide), want.astype(wide)
        scale = np.abs(want[np.isfinite(want)]).max(initial=0.0)
        same = np.isclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        if tolerance == 0:
            same &= np.isnan(want) | (np.signbit(got.real) == np.signbit(want.real))
    if np.all(same):
        return None
    first = np.flatnonzero(~np.asarray(same))[0]
    return f"element {first}: got {got.ravel()[first:][:5]}, want {want.ravel()[first:][:5]}"


def _describe(row, problem):
    def short(value):
        return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else repr(value)[:40]

    name = getattr(row.function, "__name__", "")
    return f"{row.where} {name} on {', '.join(map(short, row.inputs))}: {problem}"


def _check_values(rows, mode):
    try:
        results = _Batch(rows, mode).run(tensorspool.function, fallback=False)
    except Exception as error:
        if len(rows) == 1:
            return [_describe(rows[0], f"{type(error).__name__}: {str(error)[-300:]}")]
        middle = len(rows) // 2
        halves = _check_values(rows[:middle], mode) + _check_values(rows[middle:], mode)
        return halves or [_describe(rows[0], f"fails only together with the next rows: {error}")]
    problems = []
    for row, got in zip(rows, results, strict=True):
        want = _reference(row)
        if not want or len(got) != len(want):
            problems.append(_describe(row, f"got {len(got)} results, want {len(want)}"))
            continue
        for index, pair in enumerate(zip(got, want, strict=True)):
            if difference := _difference(*pair, row.tolerance):
                problems.append(_describe(row, f"result {index}: {difference}"))
    return problems


def _check_error(row, mode):
    want = _reference(row)
    try:
        _Batch([row], mode).run(tensorspool.function, fallback=False)
    except tf.errors.OpError as error:
        if type(error) is not type(want) or row.message not in error.message:
            return [
                _describe(row, f"got {type(error).__name__}: {error.message}, want {type(want).__name__}")
            ]
    except (ValueError, IndexError):
        # Tracing saw the fault, and must then see it for tf.function too.
        try:
            _Batch([row], mode).wrapped_by(tf.function).get_concrete_function()
        except (ValueError, IndexError):
            return []
        raise
    else:
        # TensorFlow drops or folds some failing ops when it knows enough about them.
        try:
            _Batch([row], mode).run(tf.function)
        except tf.errors.OpError:
            return [_describe(row, f"got a value, want {type(want).__name__}: {want.message[-200:]}")]
    return []


def problems_in(rows, mode):
    """A line for each row that differs from TensorFlow in this mode."""
    problems, working = [], []
    for row in rows:
        if MODES.index(mode) > MODES.index(row.needs):
            continue
        want = _reference(row)
        if isinstance(want, Exception) != row.must_fail:
            problems.append(_describe(row, f"the row is wrong: TensorFlow gives {str(want)[-300:]}"))
        elif row.must_fail:
            problems += _check_error(row, mode)
        else:
            working.append(row)
    for start in range(0, len(working), _ROWS_PER_FUNCTION):
        problems += _check_values(working[start : start + _ROWS_PER_FUNCTION], mode)
    return problems


def ops_in(rows):
    """The names of the ops that the rows with results trace to."""
    batch = _Batch([row for row in rows if not row.must_fail], "static")
    graph = batch.wrapped_by(tf.function).get_concrete_function().graph.as_graph_def()
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    return {node.op for node in nodes}
