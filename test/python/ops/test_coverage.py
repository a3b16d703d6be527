"""Every compiled op is tested and documented."""

import pathlib
import runpy

from harness import ops_in, tables

from tensorspool import _core

# The decomposition passes make these, and TensorFlow cannot run them. test/lit/decompose checks their values.
WITHOUT_REFERENCE = {"MlirLocalVarOp", "XlaDynamicUpdateSlice"}
# Only XLA runs this one. test_kernels.py checks it.
WITHOUT_REFERENCE |= {"XlaDynamicSlice"}
# TensorFlow runs this one on GPUs alone. test_kernels.py compares it with CTCLoss.
WITHOUT_REFERENCE |= {"CTCLossV2"}
# These mean something only between threads. test_shared_variables.py checks them.
WITHOUT_REFERENCE |= {"MutexLock", "ConsumeMutexLock"}


def test_every_op_has_a_row():
    reached = set().union(*map(ops_in, tables().values()))
    compiled = {name for family in _core.supported_ops().values() for name in family}
    missing = compiled - reached - WITHOUT_REFERENCE
    assert not missing, " ".join(sorted(missing))


def test_the_page_of_ops_is_current():
    script = runpy.run_path(str(pathlib.Path(__file__).parents[3] / "tools" / "update_ops_page.py"))
    assert script["PAGE"].read_text() == script["current_page"](), "run tools/update_ops_page.py"
