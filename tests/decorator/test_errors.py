"""What is recorded of an exception beside its message."""

import asyncio
import sys

import pytest

import agentic
from agentic import agentic_function
from support import command, saved, text_in

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="groups and notes are new in Python 3.11")


async def fail(error):
    raise error


@agentic_function
async def gather(password):
    async with asyncio.TaskGroup() as group:
        group.create_task(fail(ValueError(f"bad {password}")))
        group.create_task(fail(KeyError("city")))


def test_a_task_groups_causes_are_in_the_views_the_span_and_the_prompt(collector, logs):
    agentic.configure(endpoint=collector.url)

    @agentic_function
    async def root():
        await asyncio.gather(gather("hunter22"), return_exceptions=True)
        return agentic_function(lambda: agentic.current().summarize())()

    prompt, run = asyncio.run(root()), agentic.load(*saved(logs))
    assert agentic.flush()
    assert run.children[0].error == "unhandled errors in a TaskGroup (2 sub-exceptions)"
    expected = f"{run.children[0].error}: ValueError: bad [redacted]; KeyError: 'city'"
    texts = [prompt, run.children[0].tree(), run.traceback(), command("show").stdout]
    assert [text for text in texts if expected not in text] == []
    assert collector.spans[0].raw.status.message == expected


def test_the_causes_are_withheld_with_the_message(logs):
    agentic.configure(capture="none")
    with pytest.raises(Exception, match="TaskGroup"):
        asyncio.run(gather("hunter22"))
    assert "city" not in text_in(logs)


def test_a_large_nested_group_names_its_first_causes():
    group = ExceptionGroup  # noqa: F821
    work = agentic_function(fail)
    with pytest.raises(group):
        asyncio.run(work(group("outer", [group("inner", [OSError(n) for n in range(9)]), KeyError()])))
    assert work.context.tree().endswith("OSError: 3; OSError: 4; and 5 more")


def test_the_stack_has_the_notes_and_the_line_that_did_not_compile(logs):
    @agentic_function
    def build(password):
        try:
            compile("total = = 1", "made.py", "exec")
        except SyntaxError as error:
            error.add_note(f"while logged in with {password}")
            raise

    with pytest.raises(SyntaxError):
        build("hunter22")
    assert "    total = = 1\n  while logged in with [redacted]" in command("show", "--path", "build").stdout
