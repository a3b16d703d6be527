import shutil

import pytest
from saving import save_recurrent


@pytest.fixture(scope="session")
def recurrent(tmp_path_factory):
    return save_recurrent(tmp_path_factory.mktemp("recurrent") / "saved_model")


@pytest.fixture
def copied(recurrent, tmp_path):
    """A copy of the recurrent model, to damage."""
    return shutil.copytree(recurrent, tmp_path / "model")
