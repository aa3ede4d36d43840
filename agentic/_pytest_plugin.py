"""The `agentic_capture` fixture. A suite that doesn't ask for it is not affected."""

from collections.abc import Iterator

import pytest

from agentic.testing import Captured, capture


@pytest.fixture
def agentic_capture() -> Iterator[Captured]:
    """Collect the test's runs and spans, as `agentic.testing.capture()` does."""
    with capture() as got:
        yield got
