"""Saying what happened to a call in doubt, with `results` and with paths in `rerun`."""

import asyncio
import threading

import pytest

from agentic import RecoveryError, agentic_function, recover
from support.effects import EFFECTS, effect, kill

CANARY = "pi_3Nx8Kq2eZvKYlo2C_secret_9fQ7"


@agentic_function(kind="tool")
def pay(invoice):
    receipt = effect("pay", invoice)
    if invoice > 1:
        kill()
    return receipt


@agentic_function
def main():
    return [pay(1), pay(2), pay(3)]


def test_a_call_in_doubt_takes_its_result_and_later_recoveries_remember_it(killed):
    path = killed(main)
    advice = r"""main/pay_1 is in doubt.*pay {"invoice":2}.*results={'main/pay_1': .*rerun=\['main/pay_1'\]"""
    with pytest.raises(RecoveryError, match=advice), recover(path):
        main()
    for results in ({"main/pay_1": "found it"}, None):
        with recover(path, results=results):
            assert main() == ["receipt 1", "found it", "receipt 3"]
    assert EFFECTS == ["pay 1", "pay 2", "pay 3"]


def test_a_result_outweighs_the_name_of_its_tool_in_rerun(killed):
    with recover(killed(main), rerun=["pay"], results={"main/pay_1": "found it"}):
        assert main()[1] == "found it"


def test_a_path_in_rerun_lets_that_call_run_once_and_no_more(killed):
    path = killed(main)

    def again():
        with recover(path, rerun=["main/pay_1"]):
            return main()

    killed(again)
    with pytest.raises(RecoveryError, match=r"^main/pay_1@\w{6} is in doubt") as stop:
        again()
    with recover(path, results={str(stop.value).split()[0]: "found it"}):
        assert main() == ["receipt 1", "found it", "receipt 4"]
    assert EFFECTS == ["pay 1", "pay 2", "pay 2", "pay 3"]


def test_a_call_that_succeeded_with_a_secret_is_never_advised_to_run_again(killed, logs):
    intent = agentic_function(lambda: {"id": effect("intent"), "client_secret": CANARY}, kind="tool", name="intent")
    agent = agentic_function(lambda: (intent(), kill())[0], name="main")
    path = killed(agent)
    with pytest.raises(RecoveryError, match=r"It did take effect.*results={'main/intent_0'") as stop, recover(path):
        agent()
    assert "rerun" not in str(stop.value)
    for _ in range(2):
        with recover(path, results={"main/intent_0": {"client_secret": CANARY}}):
            assert agent() == {"client_secret": CANARY}
    assert EFFECTS == ["intent"]
    assert not any(CANARY.encode() in each.read_bytes() for each in logs.rglob("*") if each.is_file())


@agentic_function(kind="tool", name="work")
async def send():
    kill()


@agentic_function(kind="tool", name="work")
def pages():
    yield kill()


@pytest.mark.parametrize(("body", "result"), [(lambda: asyncio.run(send()), "sent"), (lambda: [*pages()], [1, 2])])
def test_an_async_tool_and_a_generator_take_their_results(killed, body, result):
    agent = agentic_function(body, name="main")
    with recover(killed(agent), results={"main/work_0": result}):
        assert agent() == result


def test_a_tool_that_keeps_its_values_out_takes_only_its_own_result(killed, impatient):
    hidden = agentic_function(lambda card: (effect(card), kill()), kind="tool", name="charge", capture=False)
    path = killed(agentic_function(lambda: hidden("4111"), name="main"))
    results = {"main/charge_0": "charged"}
    with pytest.raises(RecoveryError, match="card"), recover(path, results=results):
        agentic_function(lambda: hidden("5500"), name="main")()
    with recover(path, results=results):
        assert agentic_function(lambda: hidden("4111"), name="main")() == "charged"
    assert EFFECTS == ["4111"]


def test_a_mistyped_path_is_pointed_out(killed):
    with pytest.raises(RecoveryError, match=r"results names \['main/pay1'\]"):  # noqa: SIM117
        with recover(killed(main), results={"main/pay1": "found it"}):
            main()


@pytest.mark.parametrize("results", [["main/pay_1"], {1: "x"}])
def test_results_of_the_wrong_shape_are_refused(results):
    with pytest.raises(TypeError, match="results must be a dict"), recover("run.jsonl", results=results):
        pass


def test_a_tool_on_a_thread_that_is_in_no_run_is_a_stop(killed):
    is_due, errors = threading.Event(), []

    def work():
        is_due.wait()
        try:
            pay(0)
        except RecoveryError as error:
            errors.append(error)

    worker = threading.Thread(target=work)
    worker.start()
    path = killed(agentic_function(lambda: (pay(1), kill()), name="main"))
    with pytest.raises(RecoveryError, match="pay is in doubt: it was called on a thread that is in no run"):  # noqa: SIM117
        with recover(path):
            agentic_function(lambda: (pay(1), is_due.set(), worker.join()), name="main")()
    assert (EFFECTS, len(errors)) == (["pay 1"], 1)
