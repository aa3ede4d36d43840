"""The table of integrations is complete and true, and is the only way in which a library is hooked."""

import importlib
import pkgutil

import httpx
import pytest

import agentic
from agentic import _integrations, agentic_function
from agentic._integrations import registry
from agentic._integrations.base import Integration
from agentic.testing import replay
from support.integrations import installed_release, oldest_tested_release

TESTED = [integration for integration in registry.INTEGRATIONS if integration.tested_versions]


@pytest.mark.parametrize("integration", TESTED, ids=lambda integration: integration.module)
def test_the_installed_library_is_a_tested_release_or_a_later_one(integration):
    pytest.importorskip(integration.module, reason="tests/frameworks checks it")
    assert installed_release(integration) >= oldest_tested_release(integration)


def test_every_integration_is_in_the_table():
    defined = set()
    for file in pkgutil.iter_modules(_integrations.__path__):
        module = importlib.import_module(f"{_integrations.__name__}.{file.name}")
        defined |= {value.module for value in vars(module).values() if isinstance(value, Integration)}
    assert sorted(defined) == sorted(integration.module for integration in registry.INTEGRATIONS)


def test_a_framework_with_callbacks_of_its_own_needs_only_a_line_in_the_table(monkeypatch, tmp_path):
    callbacks = []

    class Framework(Integration):
        def install(self, purpose):
            callbacks.append(purpose)

        def uninstall(self, purpose):
            callbacks.remove(purpose)

    framework = Framework(module="framework", tested_versions=("1.0",), patches={})
    monkeypatch.setattr(registry, "INTEGRATIONS", (*registry.INTEGRATIONS, framework))
    agent = agentic_function(lambda: None)
    with agentic.instrument():
        assert callbacks == ["record"]
        agent()
    assert callbacks == []
    agent.context.save(tmp_path / "run.jsonl")
    with replay(tmp_path / "run.jsonl"):
        assert callbacks == ["record", "watch"]
        agent()
    assert callbacks == []


@pytest.mark.parametrize("version", ["0.1.0", "999.0.0"])
def test_an_untested_release_is_hooked_as_a_tested_one_is(monkeypatch, version):
    monkeypatch.setattr(httpx, "__version__", version)
    original = vars(httpx.Client)["_send_handling_auth"]
    with agentic.instrument():
        assert vars(httpx.Client)["_send_handling_auth"].__wrapped__ is original
    assert vars(httpx.Client)["_send_handling_auth"] is original
