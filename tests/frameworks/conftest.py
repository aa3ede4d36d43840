import os
from contextlib import closing

import pytest
from frameworks.runs import Runs
from frameworks.stacks_model import Model

SWITCHES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return Runs(lambda: tmp_path_factory.mktemp("run"))


@pytest.fixture
def offline_clients(monkeypatch):
    """Keeps LiteLLM and boto3 from looking for prices and credentials on the network."""
    for name, value in SWITCHES.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def model(monkeypatch):
    """The loopback model of `stacks_model.py`, to which the SDKs' variables lead."""
    with closing(Model()) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
