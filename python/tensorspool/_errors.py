class UnsupportedError(Exception):
    """The program holds something that tensorspool does not compile. The message says what, and where."""

    __module__ = "tensorspool"
