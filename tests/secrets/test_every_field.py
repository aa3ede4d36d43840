"""No field of a node gets past the masking."""

import copy
import pickle

import pytest

import agentic
from agentic import Runtime, agentic_function
from support import saved

KEY = "Zq7mArKeR9xPlAnTeD4u"
PROVIDER_KEY = f"sk-proj-{KEY}abcdef"


def written(logs):
    return "".join(path.read_text() for path in logs.iterdir())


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


def test_a_pickle_from_a_version_with_other_fields_is_refused_and_not_shown_unmasked():
    earlier = agentic.Context(name="login", params={"pin": KEY})
    vars(earlier)["_args"] = '{"pin":"[redacted]"}'
    with pytest.raises(TypeError, match="pickled by an earlier agentic"):
        pickle.loads(pickle.dumps(earlier))
