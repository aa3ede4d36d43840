"""An agent of the OpenAI Agents SDK with one local tool of each kind. A tool's only effect is a line in a file.

As a script, it runs the agent and is killed at the point that its argument names.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

import agents
import openai

import agentic
from support.pictures import encoded, png

KILL_AT = None
FAILS = False


def effects():
    path = Path("effects")
    return path.read_text().splitlines() if path.exists() else []


def reach(point):
    if point == KILL_AT:
        os.kill(os.getpid(), signal.SIGKILL)


def take_effect(kind):
    with open("effects", "a") as file:
        file.write(f"{kind}\n")
    reach(f"in {kind}")
    if FAILS:
        raise PermissionError(f"no {kind} today")


class Screen(agents.Computer):
    clicks = 0
    double_click = scroll = type = wait = move = keypress = drag = None

    def click(self, x, y, button):
        self.clicks += 1
        take_effect("computer")

    def screenshot(self):
        return encoded(png(self.clicks))


async def run_commands(request):
    await asyncio.sleep(0)
    take_effect("shell")
    return agents.ShellResult([agents.ShellCommandOutput("a.txt", outcome=agents.ShellCallOutcome("exit", 0))])


def run_command(request):
    take_effect("local_shell")
    return "/home"


class Editor:
    def create_file(self, operation):
        take_effect("patch")
        return agents.ApplyPatchResult("completed", f"made {operation.path}")

    async def delete_file(self, operation):
        take_effect("delete")
        return agents.ApplyPatchResult("failed", f"{operation.path} is in use")


def query(context, text):
    take_effect("custom")
    return 3


def tools():
    return {
        "computer": agents.ComputerTool(Screen()),
        "shell": agents.ShellTool(run_commands, name="terminal"),
        "local_shell": agents.LocalShellTool(run_command),
        "patch": agents.ApplyPatchTool(Editor(), name="edit"),
        "custom": agents.CustomTool("sql", "Runs a query.", query),
    }


def agent(*given, **options):
    model = agents.OpenAIResponsesModel("m", openai.AsyncOpenAI())
    return agents.Agent(name="operator", model=model, tools=list(given or tools().values()), **options)


class Killer(agents.RunHooks):
    async def on_tool_start(self, context, agent, tool):
        reach("before the tool")

    async def on_tool_end(self, context, agent, tool, result):
        reach("after the tool")


if __name__ == "__main__":
    from frameworks import local_tools

    local_tools.KILL_AT = sys.argv[1]
    agents.set_tracing_disabled(True)
    agentic.configure(log_dir=sys.argv[2])
    agentic.instrument()
    agents.Runner.run_sync(local_tools.agent(), "Go", hooks=local_tools.Killer())
