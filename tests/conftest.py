import gc
import os
import re
import shutil
import signal

import certifi
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import agentic
import support
from support.collector import Collector
from support.jaeger import Jaeger
from support.models import ModelServer
from support.scripted import ScriptedServer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=5000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
if settings.default.derandomize:
    # Hypothesis also draws the constants of our modules that are imported by then, which depends on the tests that the
    # worker has run before. It has no setting for this.
    providers.is_local_module_file = lambda path: False


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would the programs to which tests send it."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The SDKs that the tests import are millions of objects, which no collection needs to look through again."""
    gc.freeze()


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    path, end = tmp_path_factory.mktemp("trust") / "one.pem", "-----END CERTIFICATE-----\n"
    path.write_text(certifi.contents().partition(end)[0] + end)
    return path


@pytest.fixture(autouse=True)
def quick_clients(request, monkeypatch, one_certificate):
    """Each SDK client takes 30 ms to load the system's certificates, which only a download needs."""
    if not (request.node.get_closest_marker("service") or request.node.get_closest_marker("optin")):
        monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    """Each test has its own working directory, log folder and settings."""
    for name in list(os.environ):
        if name.startswith(("OTEL_", "AGENTIC_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "agentic" / "logs"
    agentic.configure(reset=True, log_dir=folder)
    yield folder
    monkeypatch.undo()
    agentic.configure(reset=True, save="never")
    agentic.flush(15)


@pytest.fixture(autouse=True)
def no_hidden_failures(request, caplog):
    """The guard hides the tracer's failures from applications, but not from us. Mark a test that provokes one."""
    expected = request.node.get_closest_marker("guard_warns")
    support.stderr_of_programs.clear()
    yield
    logged = [record.getMessage() for when in ("setup", "call") for record in caplog.get_records(when)]
    steps = re.findall(r"agentic: could not (.*?) \(", "\n".join(logged + support.stderr_of_programs))
    assert [step for step in steps if expected is None or (expected.args and step not in expected.args)] == []


@pytest.fixture
def warnings(caplog):
    """A function that lists what has been logged, by any logger."""
    return lambda: [record.getMessage() for record in caplog.records if record.levelno >= 30]


@pytest.fixture
def collector():
    server = Collector()
    yield server
    agentic.flush(2)
    server.close()


@pytest.fixture(params=["http", "grpc"])
def any_collector(request):
    server = Collector(request.param)
    yield server
    agentic.flush(2)
    server.close()


@pytest.fixture
def server():
    models = ModelServer()
    yield models
    models.close()


@pytest.fixture
def scripted():
    server = ScriptedServer()
    yield server
    server.close()


@pytest.fixture(scope="session")
def jaeger(tmp_path_factory):
    server = Jaeger(tmp_path_factory.mktemp("jaeger"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running on this thread, so it must end before other files' tests."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()
