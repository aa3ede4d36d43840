"""One call is never taken for another."""

import argparse
import asyncio
import collections
import functools
import logging
import multiprocessing
import sqlite3
import threading
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import numpy
import pandas
import pytest

from agentic import RecoveryError, Runtime, agentic_function, recover
from agentic.testing import ReplayError, replay
from support.effects import EFFECTS, effect, kill

tool = agentic_function(kind="tool")


@tool
def refund(order):
    return effect("refund", order)


@tool
def credit(order):
    return effect("credit", order)


@tool
def use(thing):
    return effect("use")


class Refund:
    @tool
    def run(self, order):
        return effect("refund", order)


class Email:
    @tool
    def run(self, order):
        return effect("email", order)


class Account:
    def __init__(self, owner):
        self.owner = owner

    @tool
    def pay(self, cents):
        return effect(self.owner, cents)


class Payer(Account):
    def __call__(self, cents):
        return effect(self.owner, cents)


def bare_pay(owner, cents):
    return effect(owner, cents)


def later(owner):
    return lambda: bare_pay(owner, 5)


def closure_for(owner):
    return tool(lambda cents: effect(owner, cents))


BOUND_TO = {
    "method": lambda owner: Account(owner).pay,
    "decorated bound method": lambda owner: tool(Payer(owner).__call__),
    "callable object": lambda owner: tool(Payer(owner)),
    "partial": lambda owner: tool(functools.partial(bare_pay, owner)),
    "closure": closure_for,
}


def main_of(body):
    """A root that is the same call whatever its body is."""
    return agentic_function(body, name="main")


def paying(bind, owners):
    def body():
        receipts = {}
        for owner in owners:
            receipts[owner] = bind(owner)(5)
            kill()
        return receipts

    return main_of(body)


@pytest.mark.parametrize("bind", BOUND_TO.values(), ids=BOUND_TO)
def test_each_object_is_paid_once_in_whichever_order_they_come(killed, bind):
    with recover(killed(paying(bind, ["alice", "bob"]))):
        assert paying(bind, ["bob", "alice"])() == {"alice": "receipt 1", "bob": "receipt 2"}
    assert EFFECTS == ["alice 5", "bob 5"]


@pytest.mark.parametrize("bind", BOUND_TO.values(), ids=BOUND_TO)
def test_a_replay_notices_another_object(record, bind):
    path = record(paying(bind, ["alice"]))
    with pytest.raises(ReplayError, match=r"other values for \['(self\.)?owner'\]"), replay(path):
        paying(bind, ["bob"])()
    with replay(path, ignore=["owner"]):
        assert paying(bind, ["bob"])() == {"bob": "receipt 1"}


def test_a_replay_finds_each_objects_call_in_any_order(record):
    with replay(record(paying(BOUND_TO["method"], ["alice", "bob"]))):
        assert paying(BOUND_TO["method"], ["bob", "alice"])() == {"alice": "receipt 1", "bob": "receipt 2"}


def test_methods_of_one_name_in_two_classes_each_take_effect_once(killed):
    with recover(killed(main_of(lambda: (Refund().run("A"), kill(), Email().run("A"))))):
        assert main_of(lambda: (Email().run("A"), Refund().run("A")))() == ("receipt 2", "receipt 1")
    assert EFFECTS == ["refund A", "email A"]


def test_an_object_with_a_new_id_in_it_is_in_doubt_until_that_is_ignored(killed, impatient):
    def body():
        account = Account("alice")
        account.id = uuid.uuid4().hex
        return account.pay(5), kill()

    path = killed(main_of(body))
    with (
        pytest.raises(RecoveryError, match=r"changed form of main/pay_0.*\['self.id'\].*ignore=\['self.id'\]"),
        recover(path),
    ):
        main_of(body)()
    for name in ("id", "self.id", "self"):
        with recover(path, ignore=[name]):
            assert main_of(body)()[0] == "receipt 1"
    assert EFFECTS == ["alice 5"]


def test_a_new_tool_waits_for_the_thread_that_comes_to_the_recorded_one(killed):
    path = killed(main_of(lambda: (refund("A"), kill())))
    is_waiting = threading.Event()

    def body():
        with ThreadPoolExecutor(2) as pool:
            new = pool.submit(lambda: (is_waiting.set(), credit("B"))[1])
            return pool.submit(lambda: is_waiting.wait() and refund("A")).result(), new.result()

    with recover(path):
        assert main_of(body)() == ("receipt 1", "receipt 2")


def test_two_lambdas_are_two_tools(record):
    path = record(main_of(lambda: tool(lambda: refund("A"))()))
    with pytest.raises(ReplayError, match="another function"), replay(path):
        main_of(lambda: tool(lambda: credit("A"))())()


def test_another_tool_in_place_of_a_recorded_one_is_a_stop(killed, impatient):
    path = killed(main_of(lambda: (refund("A"), kill())))
    with pytest.raises(RecoveryError, match=r"main/credit_0 is in doubt.*place of main/refund_0"), recover(path):
        main_of(lambda: credit("A"))()
    assert EFFECTS == ["refund A"]


def test_a_renamed_tool_goes_on_with_the_result_that_it_is_given(killed, impatient):
    path = killed(main_of(lambda: (refund("A"), kill())))
    main = main_of(lambda: credit("A"))
    with pytest.raises(RecoveryError), recover(path):
        main()
    with recover(path, results={"main/credit_0": "receipt 1", "main/refund_0": "receipt 1"}):
        assert main() == "receipt 1"
    assert EFFECTS == ["refund A"]


def test_a_call_that_the_user_says_is_new_runs_and_the_recorded_one_is_still_reused(killed, impatient):
    path = killed(main_of(lambda: (refund("A"), kill())))
    main = main_of(lambda: (refund("B"), refund("A")))
    with pytest.raises(RecoveryError, match=r"^main/refund_0@\w{6} is in doubt") as stop, recover(path):
        main()
    for _ in range(2):
        with recover(path, rerun=[str(stop.value).split()[0]]):
            assert main() == ("receipt 2", "receipt 1")
    assert EFFECTS == ["refund A", "refund B"]


def test_a_result_that_is_given_for_one_call_reaches_no_other(killed, impatient):
    path = killed(main_of(lambda: (refund("A"), kill())))
    with pytest.raises(RecoveryError), recover(path, results={"main/refund_0": "receipt 1"}):
        main_of(lambda: refund("B"))()
    assert EFFECTS == ["refund A"]


def test_a_recovery_that_never_comes_to_a_recorded_effect_stops_at_its_end(killed):
    path = killed(main_of(lambda: (refund("A"), kill())))
    with pytest.raises(RecoveryError, match="main/refund_0 is in doubt: the recovery has ended"), recover(path):
        main_of(lambda: "nothing to do")()
    with recover(path, results={"main/refund_0": "receipt 1"}):
        assert main_of(lambda: "nothing to do")() == "nothing to do"


def test_a_root_with_other_arguments_is_refused_and_the_right_one_still_recovers(killed):
    main = main_of(lambda user: (use(None), kill())[0])
    path = killed(main, "alice")
    with pytest.raises(RecoveryError, match=r"main isn't the call .*\['user'\]"), recover(path):
        main("bob")
    with pytest.raises(ReplayError, match=r"main isn't the call .*\['user'\]"), replay(path):
        main("bob")
    with recover(path):
        assert main("alice") == "receipt 1"


def test_a_root_of_another_object_is_refused_but_its_own_changes_do_not_count(record):
    class Job:
        def __init__(self, user):
            self.user, self.tries = user, 0

        @agentic_function
        def run(self):
            self.tries += 1
            return [use(None), 1 / (self.tries - 1)]

    job = Job("alice")
    path = record(job.run)
    with pytest.raises(RecoveryError, match=r"\['self.user'\]"), recover(path):
        Job("bob").run()
    with recover(path):
        assert job.run() == ["receipt 1", 1]


@tool
def add_to(basket):
    basket.append(effect("add"))


class Till:
    def __init__(self):
        self.balance = 10

    @tool
    def pay(self, cents):
        self.balance -= cents


@pytest.mark.parametrize(
    ("body", "name"),
    [(lambda: add_to([]), "basket"), (lambda: add_to([object]), "basket"), (lambda: Till().pay(5), "self.balance")],
)
def test_a_tool_that_changed_what_it_was_given_is_not_skipped(killed, body, name):
    main = main_of(lambda: (body(), kill()))
    path = killed(main)
    for again, error in [(recover, RecoveryError), (replay, ReplayError)]:
        with pytest.raises(error, match=f"it changed {name}"), again(path):
            main()
        with again(path, ignore=[name.rpartition(".")[2]]):
            main()
    assert len(EFFECTS) <= 1


def test_a_tool_that_only_reorders_its_argument_is_not_skipped(killed):
    postpone = tool(lambda waiting: waiting.move_to_end("A"))
    main = main_of(lambda: (postpone(collections.OrderedDict(A=1, B=2)), kill()))
    with pytest.raises(RecoveryError, match="it changed waiting"), recover(killed(main)):
        main()


def test_a_list_in_which_a_closure_counts_its_calls_is_no_part_of_the_call(killed):
    calls, by_order = [], {}
    counted = tool(lambda order: calls.append(order) or by_order.setdefault(order, len(calls)))
    main = main_of(lambda: (counted("A"), counted("B"), kill(), counted("C")))
    with recover(killed(main)):
        assert main() == (1, 2, None, 3)


def shopping():
    cart = []
    add = agentic_function(lambda item: cart.append(item), kind="tool", name="add")
    return add, agentic_function(lambda: effect("order", *cart), kind="tool", name="order")


def test_a_change_to_a_closure_that_is_gone_is_a_stop(killed):
    def body():
        add, order = shopping()
        return add("book"), kill(), order()

    with pytest.raises(RecoveryError, match="it changed cart"), recover(killed(main_of(body))):
        main_of(body)()
    assert EFFECTS == []


def test_a_replay_notices_that_a_tool_reads_another_closure(record):
    def body():
        add, order = shopping()
        return add("book"), order()

    with pytest.raises(ReplayError, match=r"main/order_0 .*\['cart'\]"), replay(record(main_of(body))):
        main_of(body)()


@pytest.mark.parametrize(
    "hold",
    [lambda name: argparse.Namespace(name=name), later, lambda name: [{"text": "word " * 9, "by": name}] * 50_000],
    ids=["library's object", "function", "large store"],
)
def test_what_an_owner_holds_tells_it_from_another(killed, impatient, hold):
    path = killed(main_of(lambda: (Account(hold("alice")).pay(5), kill())))
    with pytest.raises(RecoveryError, match=r"other values for \['self.owner"), recover(path):
        main_of(lambda: Account(hold("bob")).pay(5))()
    with recover(path):
        assert main_of(lambda: Account(hold("alice")).pay(5))() == "receipt 1"


def test_the_spaces_in_a_tool_call_that_an_owner_keeps_are_no_difference(record):
    with replay(record(main_of(lambda: Account([{"arguments": '{"a": 1}'}]).pay(5)))):
        assert main_of(lambda: Account([{"arguments": '{"a":1}'}]).pay(5))() == "receipt 1"


def test_a_tool_in_a_futures_callback_is_in_the_run(killed):
    def body():
        is_due = threading.Event()
        with ThreadPoolExecutor() as pool:
            pool.submit(is_due.wait).add_done_callback(lambda future: refund("A"))
            is_due.set()
        kill()

    with recover(killed(main_of(body))):
        main_of(body)()
    assert EFFECTS == ["refund A"]


def with_executor():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(refund, "AB"))


def with_pool():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.map(refund, "AB")


@pytest.mark.parametrize(
    "hand_over", [with_executor, with_pool, lambda: multiprocessing.Process(target=refund, args="A").start()]
)
def test_work_for_another_process_is_a_stop(killed, hand_over):
    path = killed(main_of(lambda: (use(None), kill())))
    for again, error in [(replay, ReplayError), (recover, RecoveryError)]:
        with pytest.raises(error, match="main hands refund to another process"), again(path):
            main_of(lambda: (use(None), hand_over()))()


def test_a_finished_tool_whose_task_was_still_paying_is_a_stop(killed):
    @tool
    async def slow_refund():
        await asyncio.sleep(30)

    @tool
    async def start():
        start.task = asyncio.create_task(slow_refund())
        await asyncio.sleep(0)

    async def body():
        await start()
        kill()

    path = killed(lambda: asyncio.run(main_of(body)()))
    with pytest.raises(RecoveryError, match="it left main/start_0/slow_refund_0 running"), recover(path):
        asyncio.run(main_of(body)())


class BankClient:
    def __init__(self, account="shop", account_id=1):
        self.account = account
        self.account_id = account_id
        self.id = uuid.uuid4()
        self.session_id = uuid.uuid4().hex
        self.next_id = uuid.uuid4().int
        self.access_token = uuid.uuid4().hex


HANDLES = [
    httpx.Client,
    lambda: sqlite3.connect(":memory:"),
    lambda: sqlite3.connect(":memory:").cursor(),
    threading.Lock,
    BankClient,
    lambda: logging.getLogger(uuid.uuid4().hex),
    lambda: Runtime(print),
    lambda: {"callbacks": object(), "configurable": {"checkpoint_ns": uuid.uuid4().hex}, "tags": []},
    lambda: {"order": 1, "http": httpx.Client()},
]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("make", HANDLES)
def test_clients_connections_and_configs_are_compared_by_type(killed, make):
    main = main_of(lambda handle: (use(handle), kill())[0])
    path = killed(main, make())
    for again in (replay, recover):
        with again(path):
            assert main(make()) == "receipt 1"


@dataclass
class Charge:
    cents: int


@dataclass
class Client:
    name: str


@dataclass
class Payout:
    cents: int


@pytest.mark.parametrize(
    ("make", "make_other"),
    [
        (lambda: Account("alice"), lambda: Account("bob")),
        (lambda: [Account("alice")], lambda: [Account("bob")]),
        (lambda: Charge(5), lambda: Payout(5)),
        (lambda: Client("alice"), lambda: Client("bob")),
        (lambda: BankClient("alice"), lambda: BankClient("bob")),
        (lambda: [BankClient(account_id=1)], lambda: [BankClient(account_id=2)]),
        (lambda: later("alice"), lambda: later("bob")),
        (lambda: b"\xff\x01", lambda: b"\xff\x02"),
        (lambda: numpy.array([1, 2]), lambda: numpy.array([1, 3])),
        (lambda: pandas.DataFrame({"a": [1, 2]}), lambda: pandas.DataFrame({"a": [1, 3]})),
        (lambda: "a" * 700_000 + "1" + "a" * 900_000, lambda: "a" * 700_000 + "2" + "a" * 900_000),
        (lambda: [0] * 20_000 + [1], lambda: [0] * 20_000 + [2]),
        (lambda: {"a", "b", 1}, lambda: {"a", "c", 1}),
    ],
)
def test_arguments_that_the_snapshot_does_not_show_whole_are_compared_whole(killed, impatient, make, make_other):
    path = killed(main_of(lambda: (use(make()), kill())))
    for again, error in [(replay, ReplayError), (recover, RecoveryError)]:
        with pytest.raises(error, match="thing"), again(path):
            main_of(lambda: use(make_other()))()
        with again(path):
            assert main_of(lambda: use(make()))() == "receipt 1"


def test_an_argument_that_cannot_be_read_proves_nothing(killed):
    main = main_of(lambda: (use(iter("ab")), kill())[0])
    path = killed(main)
    for again, error in [(replay, ReplayError), (recover, RecoveryError)]:
        with pytest.raises(error, match=r"no digest shows.*ignore=\['thing'\]"), again(path):
            main()


def test_a_deploy_may_add_a_parameter_that_is_left_at_its_default(killed, impatient):
    def version(function):
        function.__qualname__ = "pay"
        return agentic_function(function, kind="tool", name="pay")

    old = version(lambda order: effect(order))
    new = version(lambda order, currency="EUR", **more: effect(order))
    path = killed(main_of(lambda: (old("A"), kill())))
    with pytest.raises(RecoveryError, match="currency"), recover(path):
        main_of(lambda: new("A", "USD"))()
    with recover(path):
        assert main_of(lambda dry_run=False: new("A"))() == "receipt 1"
