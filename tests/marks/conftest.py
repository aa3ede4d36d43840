import logging

import pytest

import agentic


@pytest.fixture
def handler():
    """A `LogHandler` on the root logger."""
    logging.getLogger().addHandler(made := agentic.LogHandler())
    yield made
    logging.getLogger().removeHandler(made)


@pytest.fixture
def log(handler):
    logger = logging.getLogger("shop")
    logger.setLevel(logging.DEBUG)
    return logger
