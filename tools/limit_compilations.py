#!/usr/bin/env python3
"""Runs a script in which a call fails if the XLA back end compiles it more often than a limit.

    tools/limit_compilations.py 3 script.py [its arguments]

Set TENSORSPOOL_CACHE_DIR to an empty folder, or remembered capacities make the counts lower.
"""

import pathlib
import runpy
import sys
from typing import Any

from tensorspool._tensorflow import _xla


def main() -> None:
    limit, script = int(sys.argv[1]), pathlib.Path(sys.argv[2])
    run = _xla.Executable.run

    def limited(self: _xla.Executable, *args: Any) -> Any:
        before = self.compilations
        results = run(self, *args)
        if (count := self.compilations - before) > limit:
            raise AssertionError(f"One call of {self.source.name} was compiled {count} times")
        return results

    _xla.Executable.run = limited
    sys.argv = sys.argv[2:]
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
