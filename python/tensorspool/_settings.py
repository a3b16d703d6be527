import dataclasses
import numbers
from collections.abc import Hashable
from typing import Any

from . import _core


def checked_device(device: Any, backend: str = "native") -> int | None:
    """The option `device` as the number of a GPU, or None for the CPU."""
    try:
        number = _core.device_named(device if isinstance(device, str) else repr(device))
    except _core.Error as error:
        raise ValueError(error.args[1]) from None
    if number is not None and backend != "native":
        raise ValueError(f'backend="{backend}" runs where TensorFlow places it, so it takes no device.')
    return number


def checked_limit(limit: Any, backend: str) -> int:
    """The option `gradient_memory` as a number of bytes. `2e9` is as good as an integer."""
    if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not 1 <= float(limit) < 2**62:
        raise ValueError(f"gradient_memory must be a positive number of bytes, not {limit!r}")
    if backend != "native":
        raise ValueError(f'gradient_memory is not supported with backend="{backend}". Use backend="native".')
    return int(float(limit))


@dataclasses.dataclass
class Settings:
    """What the user asked of one decorated function. Its traces and their gradients share it."""

    backend: str = "native"
    fallback: bool = True
    #: For tests: `cpu` and `optimize`, as in CompileOptions.
    compiler_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    _warned: set[Hashable] = dataclasses.field(default_factory=set)

    def is_news(self, subject: Hashable) -> bool:
        """True the first time only, so that each warning is given once."""
        known = subject in self._warned
        self._warned.add(subject)
        return not known


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user asked of `enable`."""

    wait: bool
    fallback: bool
    replace_xla: bool
    datasets: bool
    #: The number of the GPU that runs loops, if one does.
    gpu: int | None = None

    def for_compiler(self) -> dict[str, Any]:
        """As in CompileOptions. All that is compiled under `enable` gets these."""
        return {"fallback": self.fallback} | ({} if self.gpu is None else {"gpu": self.gpu})
