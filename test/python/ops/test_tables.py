"""Every row of every table, in every mode. Choose with `-k "layout and static"`."""

import pytest
from harness import MODES, problems_in, tables


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("table", tables())
def test_rows_match_tensorflow(table, mode):
    if problems := problems_in(tables()[table], mode):
        pytest.fail("\n".join(problems), pytrace=False)
