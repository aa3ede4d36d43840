"""The `context` of the Agents SDK and the `deps` of pydantic-ai: what tools change in them, and the secrets in them."""

import asyncio
import datetime
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pydantic
import pytest
from frameworks.in_process import in_turn, record, replayed
from frameworks.stacks_model import calls

import agentic
from agentic.testing import ReplayError, fork, replay
from support import saved

pytestmark = pytest.mark.frameworks
CANARY = "hunter2-Zq9x7Lp"


def on_openai_agents(work, shared, instructions):
    from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool

    @function_tool
    async def act(context: RunContextWrapper, what: str) -> str:
        return await work(context.context, what)

    agent = Agent(name="clerk", model="m", tools=[act], instructions=lambda context, _: instructions(context.context))
    return Runner.run_sync(agent, "Go", context=shared, run_config=RunConfig(tracing_disabled=True)).final_output


def on_pydantic_ai(work, shared, instructions):
    from pydantic_ai import Agent, RunContext

    async def act(context: RunContext, what: str) -> str:
        return await work(context.deps, what)

    def instruct(context: RunContext) -> str:
        return instructions(context.deps)

    return Agent("openai-chat:m", name="clerk", tools=[act], instructions=instruct).run_sync("Go", deps=shared).output


@pytest.fixture(params=[on_openai_agents, on_pydantic_ai])
def run(request):
    """Runs an agent whose one tool does `work` on the shared object."""
    return lambda work, shared, instructions=lambda shared: "Help.": request.param(work, shared, instructions)


def acts(*whats):
    return calls("act", *({"what": what} for what in whats))


def rerun(how, program, path, model):
    asked = len(model.requests)
    with {"replay": replay, "recover": agentic.recover, "fork": fork}[how](path):
        answer = program()
    assert len(model.requests) == asked
    return answer


def note_effect(what):
    with Path("effects").open("a") as file:
        file.write(f"{what}\n")


def effects():
    return Path("effects").read_text().split()


def text_of_files(logs):
    return "".join(path.read_text() for path in logs.iterdir() if path.is_file())


class Crash(BaseException):
    pass


@dataclass(frozen=True)
class Seat:
    row: int


class Profile(pydantic.BaseModel):
    name: str | None = None


@dataclass
class Trip:
    notes: list = field(default_factory=list)
    seat: Seat = Seat(0)
    extras: dict = field(default_factory=lambda: {"meal": "fish", "api_key": CANARY})
    orders: dict = field(default_factory=dict)
    profile: Profile = field(default_factory=Profile)
    api_key: str = CANARY
    lock: object = field(default_factory=threading.Lock, compare=False)


@pytest.mark.parametrize("how", ["replay", "recover", "fork"])
def test_a_rerun_makes_the_changes_that_the_tools_made(how, run, model, logs):
    async def work(trip, what):
        note_effect(what)
        trip.notes.append(what)
        trip.seat = Seat(trip.seat.row + 1)
        trip.extras.pop("meal", None)
        trip.extras[what] = datetime.date(2026, 1, 1)
        trip.orders[f"A-{what}"] = {what}
        trip.profile.name = what
        return "done"

    def program():
        notes = []
        trip = Trip(notes)
        run(work, trip, lambda trip: f"Notes: {trip.notes}")
        return trip, notes, trip.profile.model_fields_set

    model.reply = in_turn(acts("a", "b", "c"), acts("d"), "Done")
    recorded, path = record(program, logs)
    assert rerun(how, program, path, model) == recorded
    assert recorded[1] == effects() == ["a", "b", "c", "d"]
    assert Trip().seat == Seat(0)
    assert CANARY not in text_of_files(logs)


def test_a_tool_that_runs_again_keeps_its_change_beside_that_of_a_parallel_tool_that_is_answered(run, model, logs):
    async def work(trip, what):
        if what == "b" and not Path("mended").exists():
            while not trip.notes:
                await asyncio.sleep(0)
            raise Crash
        trip.notes.append(what)
        return "done"

    model.reply = in_turn(acts("b", "a"), "Done")
    with agentic.instrument(), pytest.raises(Crash):
        run(work, Trip())
    assert agentic.flush(30)
    (path,) = saved(logs)
    Path("mended").touch()
    trip = Trip()
    with agentic.recover(path, rerun=["clerk/act_0"]):
        run(work, trip)
    assert trip.notes == ["a", "b"]


def test_an_object_that_has_moved_on_is_not_set_back(run, model, logs):
    async def work(trip, what):
        trip.notes.append(what)
        return "done"

    trip = Trip()
    model.reply = in_turn(acts("a"), "Done")
    _, path = record(lambda: run(work, trip), logs)
    trip.notes.append("of another request")
    rerun("recover", lambda: run(work, trip), path, model)
    assert trip.notes == ["a", "of another request"]


@pytest.mark.parametrize("name", ["api_key", "lock"])
def test_a_change_that_can_not_be_saved_stops_a_recovery_and_no_replay(name, run, model, logs):
    async def work(trip, what):
        setattr(trip, name, {"api_key": f"new-{CANARY[::-1]}", "lock": threading.Event()}[name])
        trip.notes.append(what)
        return "done"

    def program():
        trip = Trip(api_key="")
        with suppress(ValueError), agentic.step("job"):
            run(work, trip)
            raise ValueError("so that the run keeps the key by which secrets are compared")
        return trip.notes

    model.reply = in_turn(acts("a"), "Done")
    _, path = record(program, logs)
    assert replayed(program, path, model) == ["a"]
    with pytest.raises(agentic.RecoveryError, match=rf"it changed \w+\.{name}, and"), agentic.recover(path):
        program()
    with agentic.recover(path, ignore=[name]):
        assert program() == ["a"]
    assert CANARY[::-1] not in text_of_files(logs)


def test_a_value_that_no_tool_changes_is_still_compared(run, model, logs):
    async def work(trip, what):
        trip.notes.append(what)
        return "done"

    model.reply = in_turn(acts("a"), "Done")
    _, path = record(lambda: run(work, Trip(seat=Seat(1))), logs)
    with pytest.raises(ReplayError, match=r"seat\.row"):
        replayed(lambda: run(work, Trip(seat=Seat(2))), path, model)


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def test_a_secret_in_an_inner_object_of_a_plain_class_is_in_no_file(run, model, logs):
    async def work(shared, what):
        return f"/trips/{shared.settings.api_key}"

    model.reply = in_turn(acts("a"), "Done")
    record(lambda: run(work, Holder(settings=Holder(api_key=CANARY))), logs)
    assert "/trips/[redacted]" in text_of_files(logs)
    assert CANARY not in text_of_files(logs)


@pytest.mark.parametrize("place", ["error", "result", "instructions"])
def test_a_secret_in_the_object_is_in_no_file(place, run, model, logs):
    async def work(trip, what):
        if place == "error":
            raise ValueError(f"401 for /trips/{trip.api_key}")
        return f"/trips/{trip.api_key}"

    model.reply = in_turn(*([] if place == "instructions" else [acts("a")]), "Done")
    with agentic.instrument(), suppress(ValueError):
        run(work, Trip(), lambda trip: f"Use /trips/{trip.api_key}" if place == "instructions" else "Help.")
    assert agentic.flush(30)
    assert "/trips/[redacted]" in text_of_files(logs)
    assert CANARY not in text_of_files(logs)
