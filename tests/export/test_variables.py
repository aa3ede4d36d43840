"""The standard variables of OTLP exporters and of proxies, against real servers."""

import os
from contextlib import ExitStack, closing

import pytest

import agentic
from support import run, wait_for
from support.agents import work
from support.collector import Collector
from support.proxy import Proxy

either_form = pytest.mark.parametrize("form", ["", "TRACES_"])


@pytest.fixture(params=["http", "grpc"])
def serve(request, monkeypatch):
    """A function that starts a collector, and names it by variables."""
    with ExitStack() as stack:

        def serve(**options):
            collector = stack.enter_context(closing(Collector(request.param, **options)))
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", {"http": "http/protobuf", "grpc": "grpc"}[request.param])
            return collector

        yield serve
        monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")  # so that the queue is closed
        agentic.configure(reset=True, save="never")
        agentic.flush(15)


@pytest.fixture
def use(monkeypatch, logs):
    """A function that sets variables, named without their prefix, and has them read."""

    def use(form="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{form}{name}", str(value))
        agentic.configure(reset=True, log_dir=logs, save="never")

    return use


@pytest.fixture
def proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with closing(Proxy()) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("https_proxy", proxy.url)
        yield proxy


def delivers(collector, value="result"):
    work(value)
    return agentic.flush(30) and collector.names() == ["work"]


def test_the_endpoint_for_traces_beats_the_general_one(serve, use):
    own, general = serve(), serve()
    use(TRACES_ENDPOINT=own.url)
    assert delivers(own)
    assert general.requests == []


@pytest.mark.parametrize(("form", "path"), [("", "/otel/v1/traces"), ("TRACES_", "/otel")])
def test_only_the_general_endpoint_gets_a_path_added(form, path, collector, use):
    use(form, ENDPOINT=f"{collector.url}/otel")
    assert delivers(collector)
    assert collector.requests[0].path == path


def test_an_argument_that_ends_in_the_http_path_beats_the_protocol_variable(collector, use):
    use(PROTOCOL="grpc")
    agentic.configure(endpoint=f"{collector.url}/v1/traces")
    assert delivers(collector)


@either_form
def test_the_headers_of_the_variable_are_added_to_those_of_the_argument(form, serve, use):
    collector = serve()
    use(form, HEADERS="Authorization=Basic%20abc%3D,team=variable")
    agentic.configure(headers={"Team": "argument"})
    assert delivers(collector)
    assert collector.requests[0].headers["authorization"] == "Basic abc="
    assert collector.requests[0].headers["team"] == "argument"


@either_form
def test_a_request_that_outlasts_the_timeout_is_sent_again(form, serve, use):
    collector = serve()
    collector.hang()
    use(form, TIMEOUT=0.1)
    work()
    assert wait_for(lambda: len(collector.requests) > 1, seconds=9)  # the default timeout is ten


@pytest.mark.parametrize(("compression", "is_smaller"), [("none", False), ("gzip", True), ("deflate", True)])
def test_compression_shrinks_what_crosses_the_wire(compression, is_smaller, proxy, serve, use):
    collector = serve()
    use(COMPRESSION=compression)
    assert delivers(collector, "a word " * 8000)
    assert (proxy.bytes_up < 20_000) is is_smaller


def test_insecure_false_asks_for_tls_even_on_loopback(serve, use, tls):
    collector = serve(tls=tls)
    use(ENDPOINT=f"127.0.0.1:{collector.port}", INSECURE="false", CERTIFICATE=tls.authority)
    assert delivers(collector)


def test_insecure_true_makes_a_remote_endpoint_plain(proxy, serve, use):
    collector = serve()
    use(ENDPOINT=f"collector.invalid:{collector.port}", INSECURE="true")  # only the proxy sees this name
    assert delivers(collector)


@either_form
def test_a_server_is_trusted_by_the_certificate_variable(form, serve, use, tls):
    collector = serve(tls=tls)
    use(form, CERTIFICATE=tls.authority)
    assert delivers(collector)


def test_a_server_of_an_unknown_authority_gets_nothing(serve, use, tls, warnings):
    collector = serve(tls=tls)
    use()
    work()
    assert "not reaching" in wait_for(warnings)[0]
    assert collector.requests == []


@either_form
def test_the_client_shows_its_certificate(form, serve, use, tls):
    collector = serve(tls=tls, asks_client=True)
    use(form, CERTIFICATE=tls.authority, CLIENT_CERTIFICATE=tls.client, CLIENT_KEY=tls.key)
    assert delivers(collector)


def test_a_server_that_wants_a_client_certificate_takes_nothing_without(serve, use, tls, warnings):
    collector = serve(tls=tls, asks_client=True)
    use(CERTIFICATE=tls.authority)
    work()
    assert "not reaching" in wait_for(warnings)[0]
    assert collector.requests == []


def test_a_certificate_file_that_is_missing_is_named(serve, use, tls, warnings):
    serve(tls=tls)
    use(CERTIFICATE="missing.pem")
    work()
    assert "missing.pem" in wait_for(warnings)[0]


@pytest.mark.parametrize("is_tls", [False, True])
def test_spans_go_through_the_proxy(is_tls, proxy, serve, use, tls):
    collector = serve(tls=tls if is_tls else None)
    use(CERTIFICATE=tls.authority)
    assert delivers(collector)
    assert proxy.asked == [collector.port]


def test_no_proxy_keeps_spans_from_the_proxy(proxy, serve, use, monkeypatch):
    collector = serve()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    use()
    assert delivers(collector)
    assert proxy.asked == []


def test_a_forked_worker_does_not_look_up_the_systems_proxies(collector):
    program = """
        import requests
        parent, askers = os.getpid(), set()
        requests.utils.getproxies = lambda: askers.add(os.getpid()) or {}
        requests.utils.proxy_bypass = lambda host: askers.add(os.getpid())
        agentic.configure(endpoint=sys.argv[1])
        if os.fork() == 0:
            agentic_function(int)()
            print(agentic.flush(), askers == {parent}, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(program, collector.url, no_proxy="").stdout == "True True\n"
