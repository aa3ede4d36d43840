"""This environment has every library that the table of integrations calls tested."""

import pytest

from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.registry import FRAMEWORKS
from agentic._integrations.registry import INTEGRATIONS
from support.integrations import installed_release, oldest_tested_release

pytestmark = pytest.mark.frameworks

TESTED = [integration for integration in (*INTEGRATIONS, *FRAMEWORKS) if integration.tested_versions]


@pytest.mark.parametrize("integration", TESTED, ids=lambda integration: integration.module)
def test_the_installed_library_is_a_tested_release_or_a_later_one(integration):
    assert installed_release(integration) >= oldest_tested_release(integration)


def test_a_proxy_whose_module_is_a_property_is_none_of_a_frameworks_objects():
    class Proxy:
        __module__ = property(lambda self: "agents")

    assert not is_a(Proxy(), "agents.RunState")
    assert is_a(Proxy(), "builtins.object")
