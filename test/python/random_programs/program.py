"""A generated program as a tree of statements, and its text."""

import re
from dataclasses import dataclass, field

from .support import Argument

HALVES = ("float16", "bfloat16")
#: With the type of their parts.
COMPLEXES = {"complex64": "float32", "complex128": "float64"}
INEXACT = ("float32", "float64", *COMPLEXES)


@dataclass(eq=False)
class Value:
    """A tensor, with what the generator knows of it. Tracing may know less."""

    name: str
    dtype: str
    shape: tuple
    bound: float  # On the size of its elements.
    exact: bool  # Free of rounding, and so safe to compare, sort or cast to an integer.

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return self.dtype in ("float32", "float64")

    @property
    def is_other(self):
        """Whether only the statements of other_types.py compute with it."""
        return self.dtype in (*HALVES, *COMPLEXES)


@dataclass(eq=False)
class Array:
    """One version of a tf.TensorArray."""

    name: str
    element: Value
    size: int  # The least, if it grows.
    grows: bool
    borrows_shape: bool = False  # Its unset slots have a shape only through the set ones.

    def __str__(self):
        return self.name


@dataclass
class Statement:
    text: str
    value: Value | None = None  # What it defines, if an argument could stand in for it.
    body: list["Statement"] = field(default_factory=list)

    def lines(self, indent):
        yield "    " * indent + self.text
        for statement in self.body:
            yield from statement.lines(indent + 1)


@dataclass
class Program:
    arguments: dict[str, Argument]
    body: list[Statement]
    results: list[str]
    differentiate: bool

    def source(self):
        """A module that defines `program` and its `ARGUMENTS`."""
        body = [*self.body, Statement(f"return [{', '.join(self.results)}]")]
        words = set(re.findall(r"\w+", " ".join(Statement("", body=body).lines(0))))
        used = {name: argument for name, argument in self.arguments.items() if name in words}
        if self.differentiate:
            sources = "".join(f", {name}" for name, x in used.items() if x.dtype in INEXACT)
            body = [Statement("def forward():", body=body), Statement(f"return gradients(forward{sources})")]
        return "\n".join(
            [
                "from random_programs.support import *",
                "ARGUMENTS = [",
                *(f"    {argument},  # {name}" for name, argument in used.items()),
                "]",
                *Statement(f"def program({', '.join(used)}):", body=body).lines(0),
                "",
            ]
        )
