"""An error that a tool raised, and the program caught, comes back with what the program may branch on."""

import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import httpx
import openai
import pydantic
import pytest
import requests

import agentic
from support import free_port, lines

KEY = "Zq7mArKeR9xPlAnTeD4u"
BODY = {"error": {"code": "card_declined", "message": "No.", "type": "invalid_request_error"}}


class Declined(Exception):
    __slots__ = ("attempts",)

    def __init__(self, code, **more):
        super().__init__()
        self.code = code
        self.attempts = 3
        vars(self).update(more)

    def __str__(self):
        return f"declined: {self.code}"


class BankClient:
    def __init__(self):
        self.api_key = KEY


class Amount(pydantic.BaseModel):
    cents: int = pydantic.Field(gt=0)


def raising(error, cause=None):
    def body():
        raise error from cause

    return body


@pytest.fixture
def declining():
    """The URL of a server that answers 402 to everything."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(402)
            self.send_header("content-type", "application/json")
            self.send_header("retry-after", "7")
            self.send_header("set-cookie", "session=c00k1e-0f-the-b4nk")
            self.end_headers()
            self.wfile.write(json.dumps(BODY).encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


FAILING = [sys.executable, "-c", "import sys; print('out'); sys.exit(3)"]
ERRORS = {
    "process": (lambda: subprocess.run(FAILING, check=True, capture_output=True), "returncode cmd stdout stderr"),
    "own": (raising(Declined("expired", retry=(1, 2))), "code attempts retry"),
    "file": (lambda: open("missing.txt"), "errno strerror filename filename2"),  # noqa: SIM115
    "key": (lambda: {}[1, "a"], "args"),
    "json": (lambda: json.loads("{nope"), "pos lineno doc msg"),
    "unicode": (lambda: b"\xff".decode(), "object start end reason"),
    "syntax": (lambda: compile("1 +", "a.py", "eval"), "lineno offset text"),
    "attribute": (lambda: BankClient().missing, "name"),
    "validation": (lambda: Amount(cents=0), "title"),
}


@pytest.mark.parametrize(("body", "names"), ERRORS.values(), ids=ERRORS)
def test_an_error_has_its_class_its_message_and_its_attributes(rerun, body, names):
    def facts(error):
        return type(error), str(error), error.args, [getattr(error, name) for name in names.split()]

    first = rerun.record(body)
    assert facts(rerun.again()) == facts(first)
    assert KEY not in rerun.path.read_text()


def test_an_error_has_its_cause(rerun):
    rerun.record(raising(RuntimeError("no"), Declined("expired")))
    cause = rerun.again().__cause__
    assert (type(cause), cause.code) == (Declined, "expired")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="exception groups are built in from 3.11 on")
def test_a_group_has_its_members(rerun):
    rerun.record(raising(ExceptionGroup("two", [Declined("a"), OSError(2, "gone")])))  # noqa: F821
    declined, rest = rerun.again().split(Declined)
    assert (declined.message, declined.exceptions[0].code, rest.exceptions[0].errno) == ("two", "a", 2)


def ask_openai(url):
    with openai.OpenAI(base_url=url, api_key=KEY) as client:
        client.chat.completions.create(model="m", messages=[])


def ask_anthropic(url):
    with anthropic.Anthropic(base_url=url, api_key=KEY) as client:
        client.messages.create(model="m", messages=[], max_tokens=1)


def post_with(library):
    return lambda url: library.post(url, json={"card": KEY}, headers={"x-bank": KEY}).raise_for_status()


@pytest.mark.parametrize("send", [ask_openai, ask_anthropic, post_with(httpx), post_with(requests)])
def test_an_http_error_has_its_status_and_its_body_but_not_its_credentials(rerun, declining, send):
    def facts(error):
        response = error.response
        of_sdk = [getattr(error, name, None) for name in ("status_code", "code", "body")]
        of_response = [type(response), bool(response), response.status_code, response.json(), str(response.url)]
        return type(error), str(error), of_sdk, of_response, response.headers["Retry-After"], error.request.method

    first = rerun.record(lambda: send(declining))
    assert facts(rerun.again()) == facts(first)
    assert KEY not in rerun.path.read_text()
    assert "c00k1e" not in rerun.path.read_text()


def test_an_error_of_urllib_has_its_status(rerun, declining):
    rerun.record(lambda: urllib.request.urlopen(declining, b"{}")).close()
    again = rerun.again()
    assert (type(again), again.code, again.headers["retry-after"]) == (urllib.error.HTTPError, 402, "7")
    assert "c00k1e" not in rerun.path.read_text()


@pytest.mark.parametrize("library", [httpx, requests])
def test_a_refused_connection_comes_back(rerun, library):
    first = rerun.record(lambda: library.get(f"http://127.0.0.1:{free_port()}"))
    again = rerun.again()
    assert (type(again), str(again)) == (type(first), str(first))


def test_a_client_in_an_error_is_left_out_and_using_it_stops_the_program(rerun):
    rerun.record(raising(Declined("expired", client=BankClient())))
    again = rerun.again()
    assert again.code == "expired"
    with pytest.raises(BaseException, match="`api_key` of the BankClient in a recorded error") as caught:
        getattr(again.client, "api_key", None)
    assert not isinstance(caught.value, Exception)


def test_an_error_whose_message_needs_what_was_left_out_stops_the_rerun(rerun):
    rerun.record(raising(ValueError(threading.Lock())))
    with pytest.raises(rerun.error, match="only described"):
        rerun.again()


def test_an_error_with_a_cut_attribute_stops_the_rerun(rerun):
    agentic.configure(max_value_bytes=1000)
    rerun.record(raising(Declined("expired", body="x" * 2000)))
    with pytest.raises(rerun.error, match="was cut"):
        rerun.again()


def test_an_error_with_a_masked_attribute_is_not_exact(rerun):
    rerun.record(raising(Declined("expired", client_secret=KEY)))
    assert lines(rerun.path)[1]["fidelity"] == "masked"
    if rerun.mode == "recover":
        with pytest.raises(rerun.error, match="secret"):
            rerun.again()
    else:
        with pytest.warns(UserWarning, match="secret"):
            assert vars(rerun.again()) == {"code": "expired", "client_secret": "[redacted]"}
