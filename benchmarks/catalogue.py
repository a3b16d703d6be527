"""Every program of the benchmark. Importing a module of programs registers them."""

import programs_fields  # noqa: F401
from programs import PROGRAMS

__all__ = ["PROGRAMS"]
