"""The versions of TensorFlow that tensorspool works with. pyproject.toml names the same."""

import functools
import warnings

from ._errors import UnsupportedError

OLDEST, NEWEST = (2, 19), (2, 22)
_RANGE = "TensorFlow {}.{} to {}.{}".format(*OLDEST, *NEWEST)


@functools.cache  # So that it warns once.
def check(version: str) -> None:
    """Raises for an older version. A newer one gets a try, and a warning."""
    release = tuple(int(part) for part in version.split(".")[:2])
    if release < OLDEST:
        raise UnsupportedError(
            f"tensorspool works with {_RANGE}, and this is {version}. "
            "Upgrade it: pip install --upgrade 'tensorspool[tensorflow]'"
        )
    if release > NEWEST:
        warnings.warn(
            f"tensorspool is tested with {_RANGE}, and this is {version}. "
            "If anything goes wrong, TENSORSPOOL_DISABLE=1 turns tensorspool off.",
            stacklevel=3,
        )
