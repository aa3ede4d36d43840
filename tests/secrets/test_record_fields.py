"""Goes through the fields of the records, and shows each that may hold text to be masked or withheld in every output.

A new field is tested here with no change, if it holds a text, a snapshot, or a list or a dict of texts.
"""

import copy
import pickle
import typing
from pathlib import Path

import pytest

import agentic
from agentic import Runtime, agentic_function
from agentic._tree.llm_call import CONTENT_FIELDS, MODEL_CALL_POLICIES, ModelCallFields
from agentic._tree.marks import LogLine, Marks, Score
from agentic._tree.record import POLICIES, CallRecord
from agentic._values import Snapshot
from support import saved, text_in
from support.cli import in_process

CANARY = "Zq7mArKeR9xPlAnTeD4u"
PRIVATE = "Tromso"
TEXT = f"{PRIVATE} {CANARY}"
FIELDS = [
    *((CallRecord, name, policy) for name, policy in POLICIES.items()),
    *((ModelCallFields, name, policy) for name, policy in MODEL_CALL_POLICIES.items()),
]


def each_field(is_wanted):
    wanted = [(owner, name) for owner, name, policy in FIELDS if policy.masking != "never" and is_wanted(policy)]
    ids = [f"{owner.__name__}.{name}" for owner, name in wanted]
    return pytest.mark.parametrize(("owner", "name"), wanted, ids=ids)


def value_for(owner, name, text):
    """A value of the field's type that has the text in it."""
    hint = typing.get_type_hints(owner)[name]
    kinds = {typing.get_origin(each) or each for each in (hint, *typing.get_args(hint))}
    if Snapshot in kinds:
        return Snapshot.of({"said": text} if name in ("params", "state") else text)
    if Marks in kinds:
        return Marks({"said": text}, [LogLine(1.0, "INFO", "app", text)], [Score("good", 1.0, text, 1.0)])
    if hint in (list[list[str]], list[list[typing.Any]]):
        return [["name", text]]
    if list in kinds:
        return [{"type": "text", "text": text}] if name in CONTENT_FIELDS else [text]
    return {"id": text} if dict in kinds else text


def run_with(owner, name, text=TEXT, **options):
    """A run with a call that has the text in one field. The run learns the secret after that call has begun."""
    login = agentic_function(lambda password: None, name="login")

    @agentic_function
    def root():
        with agentic.step("holder", **options) as holder:
            Runtime(lambda blocks, **_: "ok").exec("go")
            setattr(holder.record if owner is CallRecord else holder.llm_calls[0], name, value_for(owner, name, text))
            if (owner, name) == (CallRecord, "output"):  # the end of the block takes this snapshot
                holder.output = text
            login(CANARY)

    root()
    return root.context


def saved_outputs(root, logs, collector):
    """All that leaves the process."""
    assert agentic.flush()
    root.children[0].save("part.jsonl")
    return {
        "files": text_in(logs),
        "save()": Path("part.jsonl").read_text("utf-8"),
        "spans": str([span.raw for span in collector.spans]),
        "show": in_process("show", saved(logs)[0], "--json").output,
        "report": in_process("report", saved(logs)[0], "--output", "-").output,
        "notebook": root._repr_html_(),
    }


def outputs_in_process(root):
    holder = root.children[0]
    texts = {"tree": root.tree(), "traceback": root.traceback(), "summary": root.summarize(children=-1, level="detail")}
    for label, other in {"pickle": pickle.loads(pickle.dumps(holder)), "copy": copy.copy(holder)}.items():
        texts[label] = f"{other.record} {other.llm_calls}"
    return texts


@each_field(lambda policy: True)
def test_a_secret_in_a_field_is_masked_in_every_output(owner, name, logs, collector):
    agentic.configure(endpoint=collector.url)
    root = run_with(owner, name)
    outputs = saved_outputs(root, logs, collector) | outputs_in_process(root)
    assert [label for label, text in outputs.items() if CANARY in text] == []
    for label in ("files", "save()", "show", "pickle"):
        assert f"{PRIVATE} [redacted]" in outputs[label], label


@each_field(lambda policy: policy.is_withheld)
@pytest.mark.parametrize("by", ["setting", "option"])
def test_a_field_is_withheld_from_every_output_that_gets_no_values(owner, name, by, logs, collector):
    agentic.configure(endpoint=collector.url, capture="none" if by == "setting" else "all")
    outputs = saved_outputs(run_with(owner, name, capture=by == "setting"), logs, collector)
    assert [label for label, text in outputs.items() if PRIVATE in text] == []


@each_field(lambda policy: policy.searched_as is not None)
def test_a_field_is_found_by_grep(owner, name):
    run_with(owner, name)
    assert "root/holder_0" in in_process("grep", PRIVATE).output


def test_only_these_fields_of_text_are_kept_where_values_are_withheld():
    kept = [name for _, name, policy in FIELDS if policy.masking != "never" and not policy.is_withheld]
    assert kept == ["prompt", "session", "changed", "session"]
