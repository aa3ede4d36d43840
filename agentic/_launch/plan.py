"""What `agentic run` tells the program's processes, and what they tell their children, in two variables."""

import json
import os
from typing import Literal

import msgspec

from agentic._tree.record import RootKind

PLAN = "AGENTIC_RUN"
PARENT = "AGENTIC_RUN_PARENT"
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")

Mode = Literal["replay", "recover", "fork"]


class Rerun(msgspec.Struct, kw_only=True):
    """The saved run that the program is to repeat, with the options for that."""

    mode: Mode
    file: str
    root_name: str
    root_kind: RootKind
    tools: list[str] = []
    ignore: list[str] = []
    partial: bool = False
    rerun: list[str] = []
    results: dict[str, object] = {}
    at: str | None = None
    live: list[str] = []
    stubs: dict[str, object] = {}
    """By a tool's name, the result that its stub returns."""

    def lets_run(self, name: str) -> bool:
        """Whether the user has said that the tool or the script of this name may really run."""
        return name in self.rerun or name in self.live


class Plan(msgspec.Struct, kw_only=True):
    """The flags of `agentic run`."""

    pid: int
    """The id of the command's process, which the program takes over."""
    folder: str
    """The working directory of the command."""
    split: bool = False
    endpoint: str | None = None
    max_cost: float | None = None
    spending_file: str = ""
    """The temporary file in which the processes add up their cost, if there is a `max_cost`."""
    rerun: Rerun | None = None


class Parent(msgspec.Struct, kw_only=True):
    """What a process needs to know of the traced processes above it."""

    first_pid: int
    """The outermost traced process, which prints the closing message."""
    tally_folder: str
    traceparent: str = ""
    """The span below which this process's runs go."""
    rerun_pid: int = 0
    """The process that has taken the rerun, if one has."""
    is_inside_tool: bool = False
    """A tool started this process. In a rerun, that tool has been allowed to run."""


def read_plan() -> Plan | None:
    """Return the plan, or None if the program wasn't started by `agentic run`."""
    text = os.environ.get(PLAN)
    return msgspec.json.decode(text, type=Plan) if text else None


def read_parent() -> Parent | None:
    """Return what the process above has passed down, or None if no traced process is above."""
    text = os.environ.get(PARENT)
    return msgspec.json.decode(text, type=Parent) if text else None


def as_variable(value: Plan | Parent) -> str:
    """Return the text of a variable. It is ASCII, so no locale can change it."""
    return json.dumps(msgspec.to_builtins(value))
