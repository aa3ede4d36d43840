"""Properties of `summarize`, `save` and `load`, over random programs that really run."""

import fnmatch
import itertools
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import capture
from support import lines

pytestmark = pytest.mark.slow

RENDERS = st.sampled_from(["summary", "summary", "detail", "result", "silent"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


def steps(children):
    options = {"name": st.sampled_from("abc"), "render": RENDERS, "compress": st.sampled_from([False, False, True])}
    return st.tuples(st.fixed_dictionaries(options), VALUES, st.sampled_from([False, False, True]), children)


STEPS = st.lists(st.recursive(steps(st.just([])), lambda s: steps(st.lists(s, max_size=3)), max_leaves=8), max_size=6)
PATTERNS = st.lists(
    st.sampled_from(["*", "r", "r/*", "r/m_0", "r/m_0/a_0", "r/m_0/a_0/*", "*/b_*", "r/m_0/c*", "*/a_1", "*_0/*_0/*"]),
    max_size=3,
)
QUERIES = st.fixed_dictionaries(
    {},
    optional={
        "depth": st.integers(-1, 3),
        "siblings": st.integers(-1, 3),
        "level": RENDERS,
        "include": PATTERNS,
        "exclude": PATTERNS,
        "branch": st.lists(st.sampled_from(["a", "b", "c", "r/m_0/b_0"]), max_size=3),
    },
)
runtime = Runtime(lambda blocks, **options: "reply")


def perform(step):
    options, value, fails, children = step

    @agentic_function(**options)
    def body(value):
        """Do it."""
        for child in children:
            perform(child)
        runtime.exec("go")
        if fails:
            raise ValueError(value)
        return value

    with suppress(ValueError):
        body(value)


def probe(program, look):
    """Run the program under r/m_0, then `look` at the tree from the next sibling."""

    @agentic_function(name="m")
    def middle():
        for step in program:
            perform(step)
        agentic_function(lambda: look(agentic.current()), name="now")()

    with capture() as got:
        agentic_function(lambda: middle(), name="r")()
    return got.runs[0]


def labels(text):
    return re.findall(r"^ *- ([\w.]+)", text, re.MULTILINE)


def expected(now, depth=-1, siblings=-1, level=None, include=None, exclude=(), branch=()):
    """The rules, written in the plainest way."""

    def matches(node, patterns):
        return any(fnmatch.fnmatchcase(node.path, pattern) for pattern in patterns)

    def barred(node):
        return (level or node.render) == "silent" or matches(node, exclude)

    def included(node):
        return include is None or matches(node, include)

    def below(node, whole):
        for child in () if node.compress else node.children:
            if not barred(child):
                yield from [child] * (whole or matches(child, include or ()))
                yield from below(child, whole)

    def group(node):
        whole = included(node) and (node.name in branch or node.path in branch)
        return [] if barred(node) else [node] * included(node) + list(below(node, whole))

    def last(count, items):
        return items if count == -1 else items[max(len(items) - count, 0) :]

    outer = [node for node in last(depth, [now.parent.parent, now.parent]) if included(node) and not barred(node)]
    groups = last(siblings, [nodes for node in now.parent.children[:-1] if (nodes := group(node))])
    return [re.sub(r"_\d+", "", node.path).replace("/", ".") for node in itertools.chain(outer, *groups, [now])]


@given(STEPS, QUERIES)
def test_filters_and_compress_pick_the_nodes_that_the_rules_say(program, query):
    def look(now):
        for _ in range(2):  # the second comes from what the first has cached
            text = now.summarize(**query)
            assert labels(text) == expected(now, **query)
            assert "" not in text.split("\n")

    probe(program, look)


@given(STEPS, QUERIES, st.integers(0, 300))
def test_a_budget_is_kept_by_dropping_the_oldest_first(program, query, budget):
    def look(now):
        full, text = now.summarize(**query), now.summarize(**query, max_tokens=budget)
        if len(full.encode()) <= 3 * budget:
            assert text == full
            return
        assert len(text.encode()) <= 3 * budget or labels(text) == ["r.m.now"]
        outer = [label for label in labels(full) if label in ("r", "r.m")]
        inner = labels(full)[len(outer) : -1]
        kept = labels(text)[:-1]
        orders = [outer + inner[n:] for n in range(len(inner) + 1)] + [outer[n:] for n in range(3)]
        assert kept in orders
        if not {"include", "branch"} & set(query):
            counted = sum(map(int, re.findall(r"(\d+) (?:earlier|outer) call", text)))
            assert counted == len(outer) + len(inner) - len(kept)

    probe(program, look)


@given(STEPS)
def test_in_a_loop_each_prompt_is_a_prefix_of_the_next(program):
    middle = probe(program, lambda now: runtime.exec("go")).children[0]
    prompts = [node.llm_calls[0].context for node in middle.children]
    for earlier, later in itertools.pairwise(prompts):
        current = earlier.rindex("\n", 0, earlier.rindex("<-- Current Call"))
        assert later.startswith(earlier[: current + 1])


@given(STEPS, QUERIES)
def test_a_saved_run_loads_as_it_was(program, query):
    root = probe(program, lambda now: None)
    root.save("first.jsonl")
    loaded = agentic.load("first.jsonl")
    assert (loaded.tree(), loaded.traceback()) == (root.tree(), root.traceback())
    fields = ("path", "status", "error", "start_time", "duration_ms", "span_id", "raw_reply", "llm_calls", "usage")
    for live, copy in zip(root.walk(), loaded.walk(), strict=True):
        assert [getattr(live, name) for name in fields] == [getattr(copy, name) for name in fields]
        assert live.summarize(**query) == copy.summarize(**query)
    loaded.save("second.jsonl")
    assert Path("second.jsonl").read_bytes() == Path("first.jsonl").read_bytes()
    assert [line["path"] for line in lines("first.jsonl")] == [node.path for node in root.walk()]


@given(STEPS)
def test_nothing_shows_below_a_compressed_call_that_has_finished(program):
    for node in probe(program, lambda now: None).walk():
        sealed = [above for above in _ancestors(node) if above.compress]
        if sealed:
            text = node.summarize(level="detail", include=["*"])
            assert len(labels(text)) == sealed[-1].path.count("/") + 2


def _ancestors(node):
    while node := node.parent:
        yield node
