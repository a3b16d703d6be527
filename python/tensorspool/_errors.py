class UnsupportedError(Exception):
    """The program holds something that tensorspool does not compile. The message says what, and where."""

    __module__ = "tensorspool"


def is_made_up(op: str) -> bool:
    """Whether the op is the compiler's own, whose name would mean nothing to the user."""
    return op.startswith("_")
