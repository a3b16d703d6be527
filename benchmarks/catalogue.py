"""Every loop of the benchmark. Importing a module of programs registers them."""

import programs_batches
import programs_fields  # noqa: F401
from programs import PROGRAMS

BATCHED = {name for name, each in PROGRAMS.items() if each.function.__module__ == programs_batches.__name__}

__all__ = ["BATCHED", "PROGRAMS"]
