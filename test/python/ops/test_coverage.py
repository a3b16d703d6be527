"""Every compiled op is tested and documented."""

import pathlib
import runpy

from harness import ops_in, tables

from tensorspool import _core


def test_every_op_has_a_row():
    reached = set().union(*map(ops_in, tables().values()))
    compiled = {name for family in _core.supported_ops().values() for name in family}
    assert not compiled - reached, " ".join(sorted(compiled - reached))


def test_the_page_of_ops_is_current():
    script = runpy.run_path(str(pathlib.Path(__file__).parents[3] / "tools" / "update_ops_page.py"))
    assert script["PAGE"].read_text() == script["current_page"](), "run tools/update_ops_page.py"
