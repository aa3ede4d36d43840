"""No field of a node gets past the masking."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import pickle

import httpx
import pydantic
import pytest

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import replay
from support import lines, saved, text_in

KEY = "Zq7mArKeR9xPlAnTeD4u"
PROVIDER_KEY = f"sk-proj-{KEY}abcdef"


def written(logs):
    return text_in(logs)


@pytest.mark.parametrize("inner_session", [False, True])
def test_a_sessions_secret_is_masked_in_a_run_that_is_handed_it(inner_session, logs, collector):
    agentic.configure(endpoint=collector.url)
    root = agentic_function(lambda value: Runtime(lambda blocks, **_: "ok").exec(value))
    with agentic.session("s", api_key=KEY):
        if inner_session:
            with agentic.session("inner", note=KEY):
                root(KEY)
        else:
            root(KEY)
            Runtime(lambda blocks, **_: "ok").exec(KEY)
    assert agentic.flush()
    assert agentic.load(*saved(logs)).params == {"value": "[redacted]"}
    assert KEY not in written(logs) + str([span.raw for span in collector.spans])


@pytest.mark.parametrize("max_nodes", [2, 1000])
def test_a_sessions_marks_are_masked_once_they_are_seen_as_a_password(max_nodes, logs):
    agentic.configure(max_nodes=max_nodes)
    step = agentic_function(lambda password=None: None)
    root = agentic_function(lambda: [step(), step(), step(), step(), step(KEY)])
    with agentic.session(KEY, user=KEY, note=KEY):
        root()
    masked = {"id": "[redacted]", "user": "[redacted]", "metadata": {"note": "[redacted]"}}
    assert KEY not in written(logs)
    assert agentic.load(*saved(logs)).children[0].session == masked == root.context.session


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda node: pickle.loads(pickle.dumps(node))])
def test_a_copy_of_a_node_masks_what_the_node_does(duplicate, tmp_path):
    def work(value):
        return {"password": value}

    work.__doc__ = f"Use {PROVIDER_KEY}."
    traced = agentic_function(work)
    traced("hunter22")
    node = duplicate(traced.context)
    node.save("copy.jsonl")
    assert node.summarize() == traced.context.summarize()
    assert "Use [redacted]." in node.summarize()
    assert KEY not in (text := (tmp_path / "copy.jsonl").read_text())
    assert "hunter22" not in text


def test_the_public_fields_of_a_finished_run_are_masked_whether_or_not_it_was_viewed():
    agentic.configure(save="never")
    ask = agentic_function(lambda: Runtime(lambda blocks, **_: KEY).exec(KEY))
    root = agentic_function(lambda: {"password": ask()})
    root()
    assert KEY not in repr(root.context.children[0].llm_calls)


def test_the_public_fields_are_masked_when_the_root_ends_though_a_stream_is_still_open():
    ask = agentic_function(lambda: Runtime(lambda blocks, **_: KEY).exec(KEY))
    root = agentic_function(lambda: {"password": ask(), "rest": Runtime(lambda blocks, **_: "more").stream("go on")})
    result = root()
    assert KEY not in repr(root.context.children[0].llm_calls)
    assert list(result["rest"]) == ["more"]
    assert root.context.llm_calls[0].reply == "more"


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Password:
    def __init__(self, value):
        self.value = value


@dataclasses.dataclass
class Hiding:
    held: object = dataclasses.field(repr=False)


def failing_with(**attributes):
    error = ValueError("no")
    vars(error).update(attributes)
    raise error


def in_two_pieces(text):
    yield text[:12].encode()
    yield text[12:].encode()


def call_tool(body, **options):
    with contextlib.suppress(ValueError):
        result = agentic_function(body, **{"kind": "tool", "name": "tool", **options})()
        return list(result) if inspect.isgenerator(result) else result


def shows_key(text):
    """Also where each character has NULs beside it, or the key is in two pieces."""
    return KEY[:10] in text.replace("\\u0000", "") or KEY[10:] in text


NAMED = {
    "bytes": lambda: b"\xff\0password=" + KEY.encode(),
    "wide bytes": lambda: f"password={KEY}".encode("utf-16"),
    "pieces": functools.partial(in_two_pieces, PROVIDER_KEY),
    "attribute": lambda: Holder(note=KEY, inner=Holder(_api_key=KEY)),
    "wrapper": lambda: Holder(given=Password(KEY)),
    "hidden field": lambda: Holder(inner=Hiding([KEY])),
    "secret type": lambda: Holder(inner=pydantic.SecretStr(KEY)),
    "headers": lambda: Holder(inner=httpx.Headers({"x-api-key": KEY})),
    "url": lambda: Holder(inner=httpx.URL(f"https://ann:{KEY}@example.com")),
    "key of bytes": lambda: Holder(inner={b"password": KEY.encode()}),
    "past the cut": lambda: [*range(20_000), {"password": KEY}],
    "error": lambda: failing_with(body={"client_secret": KEY}),
}


@pytest.mark.parametrize("body", NAMED.values(), ids=NAMED)
def test_what_is_kept_for_a_rerun_has_no_secret(body, logs):
    call_tool(body)
    assert not shows_key(written(logs))
    assert lines(*saved(logs))[0]["fidelity"] == "masked"


UNNAMED = {
    "bytes": lambda: b"\xff " + KEY.encode() + b" \xfe",
    "wide bytes": lambda: KEY.encode("utf-16-be"),
    "pieces": functools.partial(in_two_pieces, KEY),
    "attribute": lambda: Holder(note=KEY),
    "long attribute": lambda: Holder(lines=[f"this is line {n}" for n in range(500)] + [KEY]),
    "error": lambda: failing_with(output=KEY.encode()),
}


@pytest.mark.parametrize("limits", [{}, {"max_nodes": 2}, {"max_run_bytes": 1}, {"durable": True}], ids=str)
@pytest.mark.parametrize("body", UNNAMED.values(), ids=UNNAMED)
def test_what_is_kept_for_a_rerun_loses_a_secret_that_is_named_later(body, limits, logs):
    agentic.configure(**limits)
    step = agentic_function(lambda password=None: None)
    agentic_function(lambda: [bool(call_tool(body)), step(), step(), step(), step(KEY)])()
    assert not shows_key("".join(path.read_text() for path in saved(logs)))
    assert lines(*saved(logs))[1]["fidelity"] == "masked"


def test_a_result_that_repeats_one_which_was_masked_later_is_not_exact(logs):
    agentic.configure(max_nodes=2)
    step = agentic_function(lambda password=None: None)
    body = UNNAMED["long attribute"]
    root = agentic_function(lambda: [bool(call_tool(body)), bool(call_tool(body)), step(), step(), step(KEY)])
    root()
    with pytest.warns(UserWarning, match="secret") as caught, replay(*saved(logs), tools="recorded"):
        root()
    assert "tool_1" in "".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("options", [{"capture": False}, {"redact": ["return"]}], ids=str)
@pytest.mark.parametrize("name", ["attribute", "error"])
def test_a_tool_that_withholds_its_result_keeps_nothing_for_a_rerun(name, options, logs):
    call_tool(UNNAMED[name], **options)
    assert KEY not in written(logs)


def test_the_caller_does_not_save_the_attributes_of_an_error_from_a_call_that_withholds_values(logs):
    inner = agentic_function(UNNAMED["error"], capture=False)
    call_tool(lambda: inner(), kind="function")
    assert KEY not in written(logs)


def test_a_pickled_node_has_no_secret_in_what_it_keeps_for_a_rerun(tmp_path):
    root = agentic_function(lambda: {"done": bool(call_tool(UNNAMED["attribute"])), "password": KEY})
    root()
    pickle.loads(pickle.dumps(root.context)).save("copy.jsonl")
    assert lines("copy.jsonl")[1]["state"]["data"] == {"note": "[redacted]"}


def test_a_secret_that_only_a_tools_state_has_changes_no_prompt():
    root = agentic_function(lambda: call_tool(lambda: Holder(password=KEY)) and f"it is {KEY}")
    root()
    assert KEY in root.context.tree()
