"""Spans go through urllib3, unless something is set that takes `requests`."""

import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.item import Verdict
from agentic_exporters.otlp.over_http import HttpTransport
from support import run
from support.collector import Collector

LOGIN = "Basic YW5uOnNlc2FtZQ=="  # ann:sesame


@pytest.fixture
def secure(tls, monkeypatch):
    """A collector with TLS, whose authority nothing names yet."""
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)
    with closing(Collector(tls=tls)) as collector:
        yield collector


def send(url):
    transport = HttpTransport(Destination.parse(url, "http", None))
    try:
        return transport.send([])
    finally:
        transport.disconnect(close=True)


def test_a_login_in_the_endpoint_is_sent(collector):
    send(collector.url.replace("//", "//ann:sesame@"))
    assert collector.requests[0].headers["authorization"] == LOGIN


@pytest.mark.parametrize("name", [".netrc", "_netrc", "named"])
def test_a_login_in_netrc_is_sent(name, collector, monkeypatch):
    Path(name).write_text("machine 127.0.0.1 login ann password sesame\n")
    monkeypatch.setenv("HOME", os.getcwd())
    if name == "named":
        monkeypatch.setenv("NETRC", name)
    send(collector.url)
    assert collector.requests[0].headers["authorization"] == LOGIN


def test_the_session_of_a_credential_provider_is_used(collector, monkeypatch):
    Path("login_plugin.py").write_text("import requests\nsession = requests.Session()\nsession.auth = 'ann', 'sesame'")
    Path("login_plugin-1.dist-info").mkdir()
    Path("login_plugin-1.dist-info/METADATA").write_text("Name: login_plugin")
    Path("login_plugin-1.dist-info/entry_points.txt").write_text(
        "[opentelemetry_otlp_credential_provider]\nlogin = login_plugin:session.__enter__"
    )
    monkeypatch.syspath_prepend(os.getcwd())
    monkeypatch.setenv("OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER", "login")
    send(collector.url)
    assert collector.requests[0].headers["authorization"] == LOGIN


@pytest.mark.usefixtures("either_client")
@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_bundle_of_authorities_is_trusted_only_once_it_is_named(variable, secure, tls, monkeypatch):
    assert "CERTIFICATE_VERIFY_FAILED" in send(secure.url).cause
    monkeypatch.setenv(variable, str(tls.authority))
    assert send(secure.url).verdict is Verdict.ACCEPTED


@pytest.mark.skipif(not shutil.which("openssl"), reason="OpenSSL names the folder's files")
def test_a_folder_of_authorities_is_trusted(secure, tls, monkeypatch):
    shutil.copy(tls.authority, "authority.pem")
    subprocess.run(["openssl", "rehash", "."], check=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", os.getcwd())
    assert send(secure.url).verdict is Verdict.ACCEPTED


@pytest.mark.usefixtures("either_client")
def test_a_certificate_for_another_host_is_refused(secure, tls, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tls.authority))
    assert "match" in send(f"https://localhost:{secure.port}").cause
    assert secure.requests == []


@pytest.mark.usefixtures("either_client")
def test_the_first_request_imports_nothing(secure, tls):
    program = """
        agentic.configure(endpoint=sys.argv[1], save="never")
        loaded = set(sys.modules)
        agentic_function(int)()
        print(agentic.flush(30), set(sys.modules) - loaded)
    """
    assert run(program, secure.url, OTEL_EXPORTER_OTLP_CERTIFICATE=str(tls.authority)).stdout == "True set()\n"


@pytest.mark.service
@pytest.mark.usefixtures("either_client")
def test_tls_works_when_gevent_patches_after_the_client_is_imported(secure, tls):
    program = """
        agentic.configure(endpoint=sys.argv[1], save="never")
        import warnings
        from gevent import monkey
        warnings.simplefilter("ignore")
        monkey.patch_all()
        agentic_function(int)()
        print(agentic.flush(30))
    """
    assert run(program, secure.url, OTEL_EXPORTER_OTLP_CERTIFICATE=str(tls.authority)).stdout == "True\n"


def test_a_malformed_host_is_not_reported_as_a_bad_header():
    assert "label" in send(f"http://{'a' * 64}.invalid").cause  # it is refused before any look-up


def test_a_destination_does_not_show_its_credentials():
    destination = Destination.parse("https://ann:sesame@collector.invalid", "http", {"x-key": "sesame"})
    assert "sesame" not in repr(destination)
