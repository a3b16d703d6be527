import dataclasses
from collections.abc import Hashable
from typing import Any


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
