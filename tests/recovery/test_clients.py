"""Calls that differ only in a client are never taken for each other."""

import enum
import functools
import http.client
import importlib
import re
import sqlite3
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import pytest
import requests
import wrapt

from agentic import RecoveryError, agentic_function, recover
from support.effects import EFFECTS, effect, kill

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
tool = agentic_function(kind="tool")
OWNERS = {}  # by the id of a client, so that a tool knows whom it pays


class LedgerClient:
    def __init__(self, holder):
        self.holder = holder


def with_header(name):
    session = requests.Session()
    session.headers["X-Shop"] = name
    return session


def with_token_provider(name):
    return httpx.Client(auth=lambda request: name and request)


CLIENTS = {
    "address": lambda name: httpx.Client(base_url=f"http://127.0.0.1:9/{name}"),
    "header": lambda name: httpx.Client(headers={"Authorization": f"Bearer {name}-0123456789"}),
    "session": with_header,
    "key": lambda name: openai.OpenAI(api_key=f"key-of-{name}", base_url="http://127.0.0.1:9"),
    "closure": with_token_provider,
    "own": LedgerClient,
}


@tool
def pay(client, cents):
    return effect("pay", OWNERS[id(client)])


@tool
def pay_all(order):
    return effect("pay", OWNERS[id(order["clients"][0])])


class Payer:
    def __init__(self, client):
        self.client = client

    @tool
    def pay(self, cents):
        return effect("pay", OWNERS[id(self.client)])


def in_closure(client):
    return agentic_function(lambda: effect("pay", OWNERS[id(client)]), kind="tool", name="pay")()


WAYS = {
    "argument": lambda client: pay(client, 5),
    "inside an argument": lambda client: pay_all({"clients": [client]}),
    "self": lambda client: Payer(client).pay(5),
    "closure": in_closure,
}


def paying(make, names, way=WAYS["argument"], killed_after=None):
    """Return a root that pays with a new client for each name, and gives the receipts by name."""

    def body():
        clients = [make(name) for name in names]
        OWNERS.update({id(client): name for client, name in zip(clients, names, strict=True)})
        receipts = {}
        for count, client in enumerate(clients, 1):
            receipts[OWNERS[id(client)]] = way(client)
            if count == killed_after:
                kill()
        return receipts

    OWNERS["body"] = body
    return main


@agentic_function
def main():
    return OWNERS["body"]()


def with_new_token(name):
    return httpx.Client(headers={"Authorization": f"Bearer {uuid.uuid4().hex}"})


EACH = pytest.mark.parametrize(
    ("make", "way"),
    [pytest.param(make, WAYS["argument"], id=name) for name, make in CLIENTS.items()]
    + [pytest.param(CLIENTS["header"], way, id=name) for name, way in WAYS.items() if name != "argument"],
)


@EACH
def test_the_next_account_is_paid_without_a_stop(killed, make, way):
    path = killed(paying(make, ["alice", "bob"], way, killed_after=1))
    with recover(path):
        assert paying(make, ["alice", "bob"], way)() == {"alice": "receipt 1", "bob": "receipt 2"}
    assert EFFECTS == ["pay alice", "pay bob"]


@EACH
def test_finished_calls_get_their_own_results_in_another_order(killed, impatient, make, way):
    path = killed(paying(make, ["alice", "bob"], way, killed_after=2))
    with recover(path):
        assert paying(make, ["bob", "alice"], way)() == {"alice": "receipt 1", "bob": "receipt 2"}
    assert EFFECTS == ["pay alice", "pay bob"]


@EACH
def test_an_account_that_comes_first_now_does_not_get_anothers_result(killed, impatient, make, way):
    path = killed(paying(make, ["alice", "bob"], way, killed_after=1))
    with pytest.raises(RecoveryError, match="it has other values for") as stop, recover(path):
        paying(make, ["bob", "alice"], way)()
    assert EFFECTS == ["pay alice"]
    with recover(path, rerun=[str(stop.value).split()[0]]):
        assert paying(make, ["bob", "alice"], way)() == {"alice": "receipt 1", "bob": "receipt 2"}
    assert EFFECTS == ["pay alice", "pay bob"]


def test_on_threads_each_account_is_paid_once_in_any_order(killed):
    def on_threads(names):
        clients = [CLIENTS["header"](name) for name in names]
        OWNERS.update(zip(map(id, clients), names, strict=True))
        with ThreadPoolExecutor(2) as pool:
            return dict(zip(names, pool.map(WAYS["argument"], clients), strict=True))

    path = killed(paying(CLIENTS["header"], ["alice", "bob"], killed_after=1))
    OWNERS["body"] = lambda: on_threads(["bob", "alice"])
    with recover(path):
        assert main() == {"alice": "receipt 1", "bob": "receipt 2"}


def test_a_client_that_is_made_only_later_is_not_paid_twice(killed):
    def in_turn(names):
        for name in names:
            client = LedgerClient(f"{name} of this test")
            OWNERS[id(client)] = name
            pay(client, 5)
            kill()

    OWNERS["body"] = lambda: in_turn(["alice", "bob"])
    path = killed(main)
    OWNERS["body"] = lambda: in_turn(["bob", "alice"])
    with pytest.raises(RecoveryError, match="may have been given this call's result") as stop, recover(path):
        main()
    assert "rerun" not in str(stop.value)
    assert EFFECTS == ["pay alice"]


@pytest.mark.parametrize("make", [with_new_token, lambda name: sqlite3.connect(":memory:")])
@pytest.mark.parametrize("killed_after", [1, 2])
def test_clients_that_the_record_cannot_tell_apart_stop_until_they_are_ignored(killed, make, killed_after):
    path = killed(paying(make, ["alice", "bob"], killed_after=killed_after))
    with pytest.raises(RecoveryError, match=re.escape("ignore=['client']")), recover(path):
        paying(make, ["alice", "bob"])()
    assert len(EFFECTS) == killed_after
    with recover(path, ignore=["client"]):
        assert paying(make, ["alice", "bob"])() == {"alice": "receipt 1", "bob": "receipt 2"}


def test_an_owner_from_a_pool_of_one_accounts_clients_does_not_pay_twice(killed, impatient):
    payers = [Payer(with_new_token("shop")) for _ in range(2)]
    OWNERS.update({id(payer.client): "shop" for payer in payers})
    turns = iter([0, 1])
    OWNERS["body"] = lambda: (payers[next(turns)].pay(5), kill())
    path = killed(main)
    with pytest.raises(RecoveryError, match=r"ignore=\['self.client'\]"), recover(path):
        main()
    assert EFFECTS == ["pay shop"]


def test_an_expired_client_that_is_still_in_a_variable_stops_nothing(killed):
    expired = with_new_token("shop")
    fresh = with_new_token("shop")
    OWNERS.update({id(expired): "shop", "body": lambda: (pay(expired, 5), kill())[0]})
    path = killed(main)
    OWNERS["body"] = lambda: pay(fresh, 5)
    with recover(path):
        assert main() == "receipt 1"


def test_one_client_with_a_new_token_may_repeat_its_call(killed):
    def twice(client):
        first = pay(client, 5)
        kill()
        client.headers["X-Count"] = "2"
        return first, pay(client, 5)

    path = killed(paying(with_new_token, ["alice"], twice))
    with recover(path):
        assert paying(with_new_token, ["alice"], twice)() == {"alice": ("receipt 1", "receipt 2")}


def switching(make, switch, names, killed_after):
    """Return a root that pays each name with one client, whose account it switches. It gives the receipts by name."""

    def body():
        client = make("nobody")
        check(client)
        receipts = {}
        for count, name in enumerate(names, 1):
            switch(client, name)
            OWNERS[id(client)] = name
            receipts[name] = pay(client, 5)
            if count == killed_after:
                kill()
        return receipts

    OWNERS["body"] = body
    return main


@tool
def check(client):
    return "ready"


SWITCHES = {
    "address": lambda client, name: setattr(client, "base_url", f"http://127.0.0.1:9/{name}"),
    "header": lambda client, name: client.headers.update({"Authorization": f"Bearer {name}-0123456789"}),
    "session": lambda client, name: setattr(client, "auth", (name, "0123456789")),
    "key": lambda client, name: setattr(client, "api_key", f"key-of-{name}"),
    "own": lambda client, name: setattr(client, "holder", name),
}


@pytest.mark.parametrize("kind", SWITCHES)
@pytest.mark.parametrize("killed_after", [1, 2])
def test_a_client_whose_account_is_switched_stops_until_it_is_ignored(killed, kind, killed_after):
    root = functools.partial(switching, CLIENTS[kind], SWITCHES[kind], killed_after=killed_after)
    path = killed(root(["alice", "bob"]))
    with pytest.raises(RecoveryError, match=re.escape("ignore=['client']")), recover(path):
        root(["bob", "alice"])()
    assert len(EFFECTS) == killed_after
    with recover(path, ignore=["client"]):
        assert root(["alice", "bob"])() == {"alice": "receipt 1", "bob": "receipt 2"}
    assert EFFECTS == ["pay alice", "pay bob"]


class Profile:
    def __init__(self, name):
        self.name = name


class ProfilesClient:
    """Holds every account, whichever one is in use."""

    def __init__(self, name):
        self.profiles = {each: Profile(each) for each in (name, "alice", "bob")}
        self.alice = self.profiles["alice"]
        self.bob = self.profiles["bob"]
        self.current = self.profiles[name]


class SlotsClient:
    __slots__ = ("holder",)

    def __init__(self, holder):
        self.holder = holder


class Holder(enum.Enum):
    alice = 1
    bob = 2


@pytest.mark.parametrize(
    ("make", "switch"),
    [
        (ProfilesClient, lambda client, name: setattr(client, "current", client.profiles[name])),
        (LedgerClient, lambda client, name: setattr(client, "holder", uuid.uuid5(uuid.NAMESPACE_DNS, name))),
        (LedgerClient, lambda client, name: setattr(client, "holder", Holder[name])),
        (SlotsClient, SWITCHES["own"]),
        (lambda name: httpx.Client(), lambda client, name: client.cookies.set("session", name)),
        (lambda name: requests.Session(), lambda client, name: client.cookies.set("session", name)),
    ],
    ids=["a profile", "an id", "an enum", "a slot", "a cookie of httpx", "a cookie of requests"],
)
def test_a_switch_is_seen_wherever_the_client_keeps_its_account(killed, make, switch):
    path = killed(switching(make, switch, ["alice", "bob"], killed_after=1))
    message = r"a text in 'client\.(current|holder|_?cookies).* has changed"
    with pytest.raises(RecoveryError, match=message), recover(path):
        switching(make, switch, ["bob", "alice"], killed_after=1)()
    assert EFFECTS == ["pay alice"]


INSTALLED_SHOP = """
from agentic import agentic_function
from support.effects import effect


class BankConnection:
    holder = "nobody"


@agentic_function(kind="tool")
def pay(client):
    return effect("pay", client.holder)
"""


def test_a_switch_is_seen_in_the_own_client_of_an_installed_program(killed, tmp_path, monkeypatch, request):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "installed_shop.py").write_text(INSTALLED_SHOP)
    monkeypatch.syspath_prepend(packages)
    shop = importlib.import_module("installed_shop")
    request.addfinalizer(lambda: sys.modules.pop("installed_shop"))

    def pay_in_order(names):
        client = shop.BankConnection()
        for name in names:
            client.holder = name
            shop.pay(client)
            kill()

    OWNERS["body"] = functools.partial(pay_in_order, ["alice", "bob"])
    path = killed(main)
    OWNERS["body"] = functools.partial(pay_in_order, ["bob", "alice"])
    with pytest.raises(RecoveryError, match=re.escape("a text in 'client.holder' has")), recover(path):
        main()
    assert EFFECTS == ["pay alice"]


def test_the_stop_at_a_switch_names_no_key_of_a_dict(killed):
    def switch(client, name):
        client.holder = {"the-token-itself": name}

    path = killed(switching(LedgerClient, switch, ["alice", "bob"], killed_after=1))
    with pytest.raises(RecoveryError, match=re.escape("a text in 'client.holder' has")), recover(path):
        switching(LedgerClient, switch, ["bob", "alice"], killed_after=1)()


class Lazy:
    """A proxy that sets its target up when it is first looked at."""

    @property
    def __dict__(self):
        return effect("set up", "the target")


@pytest.mark.parametrize("make", [Lazy, lambda: wrapt.ObjectProxy(sqlite3.connect(":memory:"))])
def test_a_proxy_in_a_client_is_left_alone(killed, make):
    def with_proxy(name):
        client = LedgerClient(name)
        client.database = make()
        return client

    with recover(killed(paying(with_proxy, ["alice"], killed_after=1))):
        assert paying(with_proxy, ["alice"])() == {"alice": "receipt 1"}
    assert EFFECTS == ["pay alice"]


class Pending(BaseHTTPRequestHandler):
    """Answers that a job is pending. At `/cookie` it sets a new cookie, and at `/close` it closes the connection."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(202)
        if self.path == "/cookie":
            self.send_header("Set-Cookie", f"visit={uuid.uuid4().hex}")
        if self.path == "/close":
            self.send_header("Connection", "close")
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def jobs():
    """The address of a server of pending jobs."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Pending) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@tool
def poll(client, url):
    return client.get(url).status_code


@pytest.mark.parametrize("make", [httpx.Client, requests.Session])
@pytest.mark.parametrize("is_used_before", [False, True])
@pytest.mark.parametrize(
    ("polled", "between"), [("/cookie", None), ("/close", None), ("/job", "/other"), ("/job", "/close")]
)
def test_what_a_clients_use_changes_in_it_is_no_switch(killed, jobs, make, is_used_before, polled, between):
    def body():
        client = make()
        if is_used_before:
            client.get(f"{jobs}/cookie")
        first = poll(client, jobs + polled)
        kill()
        if between:
            poll(client, jobs + between)
        return [first, *(poll(client, jobs + polled) for _ in range(3))]

    OWNERS["body"] = body
    with recover(killed(main)):
        assert main() == [202] * 4


def test_the_last_response_of_a_connection_is_no_switch(killed, jobs):
    @tool
    def fetch(connection, path):
        connection.request("GET", path)
        return connection.getresponse().read()

    def body():
        connection = http.client.HTTPConnection(jobs.removeprefix("http://"))
        connection.request("GET", "/cookie")
        connection.getresponse().read()
        fetch(connection, "/job")
        kill()
        return [fetch(connection, "/cookie"), fetch(connection, "/job")]

    OWNERS["body"] = body
    with recover(killed(main)):
        assert main() == [b"", b""]


def test_a_token_may_change_once_a_repeated_call_has_really_run(killed):
    def body():
        client = CLIENTS["header"]("old")
        check(client)
        kill()
        check(client)
        client.headers["Authorization"] = "Bearer new-0123456789"
        return check(client)

    OWNERS["body"] = body
    with recover(killed(main)):
        assert main() == "ready"


def test_clients_that_are_alike_may_repeat_a_call_after_a_change_of_address(killed):
    path = killed(paying(lambda name: CLIENTS["address"]("old"), ["first", "second"], killed_after=1))
    with recover(path):
        paying(lambda name: CLIENTS["address"]("new"), ["first", "second"])()
    assert EFFECTS == ["pay first", "pay second"]


def test_a_run_that_has_succeeded_gives_its_result_again(record):
    path = record(paying(CLIENTS["header"], ["alice", "bob"]))
    with recover(path):
        assert paying(CLIENTS["header"], ["alice", "bob"])() == {"alice": "receipt 1", "bob": "receipt 2"}


def test_a_fingerprint_is_sealed_anew_in_each_run(record):
    texts = [record(paying(CLIENTS["key"], ["alice"])).read_text() for _ in range(2)]
    [first], [second] = (set(re.findall(r'"fingerprints":{"client":"(sealed:\w+)"', text)) for text in texts)
    assert first != second
