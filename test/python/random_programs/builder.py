"""The state of a program under construction: what is in scope, and where statements go."""

import contextlib
import itertools
import math
import random
from dataclasses import replace

from .program import COMPLEXES, HALVES, INEXACT, Array, Statement, Value
from .support import Argument

# The code generator treats tensors differently by their size, so each program leans towards one range.
DIMENSIONS = [
    [1, 2, 3, 4],
    [1, 2, 3, 5, 6, 8],
    [1, 3, 4, 8, 16, 17, 33],
    [2, 7, 16, 32, 64, 65, 100],
    [1, 3, 24, 128, 257, 1000],
]
MOST_ELEMENTS = 8000
LARGEST = 40  # Larger values are squashed, since they would magnify rounding errors.


class Builder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.dimensions = self.sample(dimensions := self.choice(DIMENSIONS), min(4, len(dimensions)))
        self.dtypes = self.choice(
            [["float32"], ["float64"], ["float32", "float32", "float64", "int32", "int64"]]
        )
        self.dtypes = [*self.dtypes * 3, "int32"]
        self.other_type = self.choice([*HALVES, *COMPLEXES]) if self.chance(0.3) else None
        self.vagueness = self.choice([0, 0, 0.2, 0.7])  # How often tracing is denied a dimension.
        self.differentiate = self.chance(0.25)
        self.tapes = int(self.differentiate)
        self.arguments: dict[str, Argument] = {}
        self.variables: list[Value] = []
        self.statements: list[Statement] = []
        self.values: list[Value] = []
        self.arrays: list[Array] = []
        self.counters: list[tuple[str, int]] = []  # Each enclosing loop's counter, and its most trips.
        self.used: set[str] = set()
        self.depth = 0
        self._numbers = itertools.count()

    def chance(self, probability):
        return self.random() < probability

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def dimension(self):
        return self.choice(self.dimensions)

    def shape(self):
        while (
            math.prod(shape := [self.dimension() for _ in range(self.choice([0, 1, 1, 2, 2, 2, 3, 4]))])
            > 4000
        ):
            pass
        return tuple(shape)

    @contextlib.contextmanager
    def block(self, header):
        """Statements go under `header`, and what they define is dropped afterwards."""
        outer = self.statements, self.values, self.arrays
        self.add(header)
        self.statements, self.values, self.arrays = self.statements[-1].body, [*self.values], [*self.arrays]
        self.depth += 1
        yield
        self.depth -= 1
        self.statements, self.values, self.arrays = outer

    def add(self, text, value=None):
        self.statements.append(Statement(text, value))

    def define(self, text, like, **changes):
        """A new value, as `like` is but for the changes."""
        value = replace(like, name=self.name("v"), **changes)
        value.shape = tuple(value.shape)
        value.exact |= value.dtype not in INEXACT
        self.add(f"{value} = {text}", value)
        if value.bound > LARGEST and value.dtype != "bool":
            return self.squash(value)
        if math.prod(value.shape) <= MOST_ELEMENTS:
            self.values.append(value)
        return value

    def squash(self, x):
        if x.dtype in COMPLEXES:
            return self.define(
                f"{x} / tf.sqrt({x} * tf.math.conj({x}) + {x.bound:.3g})", x, bound=1, exact=False
            )
        if "int" in x.dtype:
            return self.define(f"{x} % 33 - 16", x, bound=16)
        if x.exact:
            return self.define(f"tf.clip_by_value({x}, -16, 16)", x, bound=16)
        return self.define(f"tf.tanh({x} * {4 / x.bound:.3g})", x, bound=1)

    def declare(self, argument):
        name = self.name("w" if argument.signature == "variable" else "x")
        self.arguments[name] = argument
        return Value(
            name,
            argument.dtype,
            tuple(argument.shape),
            16 if argument.dtype.startswith(("int", "bool")) else 3 if argument.dtype in COMPLEXES else 2,
            True,
        )

    def argument(self, dtype, shape):
        signature = [None if self.chance(self.vagueness) else size for size in shape]
        if self.chance(self.vagueness / 10):
            signature = None
        argument = Argument(dtype, list(shape), self.randrange(1000))
        value = self.declare(argument if signature == list(shape) else replace(argument, signature=signature))
        self.values.append(value)
        self.used.add(value.name)
        return value

    def hidden(self, numbers):
        """An int32 tensor whose value tracing cannot see."""
        shape = [len(numbers)] if isinstance(numbers, list) else []
        return self.declare(Argument("int32", shape, value=numbers)).name

    def number(self, n):
        return self.hidden(n) if self.chance(self.vagueness / 2) else str(n)

    def pick(self, candidates):
        """One of them, more often a recent one."""
        chosen = candidates[
            -1 - min(int(self.expovariate(0.5)), self.randrange(len(candidates)) + 1, len(candidates) - 1)
        ]
        if self.chance(0.2):
            chosen = self.choice(candidates)
        self.used.add(chosen.name)
        return chosen

    def value(self):
        if self.values and self.chance(0.93):
            return self.pick(self.values)
        return self.argument(self.choice(self.dtypes), self.shape())

    def operand(self, dtype, shape, exact=False):
        """A value of just that type."""
        fitting = [x for x in self.values if (x.dtype, x.shape) == (dtype, tuple(shape)) and x.exact >= exact]
        if fitting and self.chance(0.85):
            return self.pick(fitting)
        if self.chance(0.15):
            like = Value("", dtype, shape, 2, True)
            return self.define(
                f"tf.cast(tf.reshape(tf.range({math.prod(shape)}) % 5 - 2, {list(shape)}), tf.{dtype})", like
            )
        return self.argument(dtype, shape)

    def broadcastable(self, dtype, shape, exact=False):
        """A value that broadcasts to that shape."""
        if self.chance(0.4):
            shape = [1 if self.chance(0.3) else size for size in shape[self.randint(0, len(shape)) :]]
        return self.operand(dtype, shape, exact)

    def index(self, size):
        """The text of an int32 scalar in [0, size)."""
        if self.counters and self.chance(0.7):
            counter, trips = self.choice(self.counters)
            if trips <= size:
                return self.choice([counter, counter, f"{size - 1} - {counter}"])
            return f"({counter} + {self.randrange(size)}) % {size}"
        scalars = [x for x in self.values if (x.dtype, x.shape) == ("int32", ())]
        if scalars and self.chance(0.4):
            return f"{self.pick(scalars)} % {size}"
        return self.choice([str, self.hidden])(self.randrange(size))

    def indices(self, size, count, distinct=False):
        """The text of an int32 vector of `count` of them."""
        numbers = self.sample(range(size), count) if distinct else self.choices(range(size), k=count)
        text = self.hidden(numbers) if count > 8 or self.chance(0.5) else f"tf.constant({numbers})"
        return f"({text} + {self.choice(self.counters)[0]}) % {size}" if self.counters else text

    def like(self, model):
        """A value that keeps the promises that `model` makes of its bound and exactness."""
        x = self.operand(model.dtype, model.shape, model.exact)
        return self.squash(x) if x.bound > model.bound and x.dtype != "bool" else x
