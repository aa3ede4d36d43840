import pytest
from frameworks.runs import Runs


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return Runs(lambda: tmp_path_factory.mktemp("run"))
