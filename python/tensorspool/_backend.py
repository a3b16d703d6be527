"""What a back end is. The module `_native` or `_xla` has a class `Executable` that follows this protocol."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import tensorflow as tf

from ._tensorflow._export import Elements
from ._tensorflow._places import Origin


class ArrayFacts(NamedTuple):
    origin: Origin
    dtype: str
    #: Of an element. -1 is an unknown dimension, and None an unknown rank.
    shape: list[int] | None
    storage: str
    length: int | None
    #: Each update that copies the array, and the later use of the old version that makes it do so.
    copies: list[tuple[Origin, Origin]]


class TapeFacts(NamedTuple):
    """What a loop keeps for its gradient."""

    loop: Origin
    #: The op that computes each value that a step keeps, and its bytes. -1 is a size that only the run knows.
    values: list[tuple[Origin, int]]
    #: Under `gradient_memory`, the ops whose results are kept, since they cannot run again.
    unrepeated: list[Origin]


class LoopFacts(NamedTuple):
    """Whether a loop runs in parallel."""

    loop: Origin
    is_split: bool
    #: How, or why not. With a culprit, it is the rest of a sentence that starts with that op.
    text: str
    culprit: Origin | None


class Facts(NamedTuple):
    """A CompileReport."""

    host_ops: list[Origin]
    arrays: list[ArrayFacts]
    stages: list[tuple[str, str]]
    seconds: float
    from_cache: bool
    #: What each fetch is proven to hold, if that is known, as `Source.elements` spells it.
    result_elements: Sequence[Elements] = ()
    tapes: Sequence[TapeFacts] = ()
    loops: Sequence[LoopFacts] = ()
    #: Kernels and copies, and the loops that have no kernel.
    on_gpu: Sequence[LoopFacts] = ()
    gains_from_shapes: Callable[[], bool] = lambda: False


class Executable(Protocol):
    """A compiled `Source`. Its constructor takes one. Any of its methods may raise `_core.Error`.

    Both ways to call it take a tensor per feed and give a tensor per fetch. `tokens` has a character per
    fetch, which is "1" where only tensorspool will read that result, so that a list need not be a TensorList.
    """

    facts: Facts

    def run(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        """Calls it eagerly, while no tape records."""

    def emit(self, inputs: list[tf.Tensor], tokens: str) -> list[tf.Tensor]:
        """Adds ops that call it to the default graph. Their stateful ones run in program order."""
