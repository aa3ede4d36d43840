"""`children`, `results` and `stride`: what a loop's prompts show, and how much of each a provider can cache."""

import itertools
import re
from contextlib import suppress
from os.path import commonprefix

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import Runtime, agentic_function

runtime = Runtime(lambda blocks, **options: "reply")


def untimed(text):
    return re.sub(r"\d+ms", "Nms", text)


def summary(**query):
    return agentic.current().summarize(**query)


@agentic_function
def step(n, size=0):
    """Take a step."""
    return f"result {n}" + "." * size


@agentic_function(render="silent")
def aside():
    pass


def prompts(sizes, where, **query):
    """The prompt after each step of a loop, whose steps are the asking call's "siblings" or its "children"."""
    ask = agentic_function(lambda: summary(**query), name="ask", render="silent")

    @agentic_function
    def loop():
        texts = []
        for n, size in enumerate(sizes):
            step(n, size)
            aside()
            texts.append(ask() if where == "siblings" else summary(**{"children": -1, **query}))
        return texts

    return loop()


def calls(text):
    return [int(n) for n in re.findall(r"\.step\(n=(\d+)", text)]


def results(text):
    return [int(n) for n in re.findall(r'return "result (\d+)', text)]


def test_children_follow_the_current_call_one_level_in():
    @agentic_function
    def work():
        """Work."""
        step(1)
        aside()
        return summary(children=-1), summary()

    with_children, without = agentic_function(lambda: step(0) and work(), name="root")()
    assert with_children.startswith(without)
    assert untimed(with_children).split("\n")[-6:] == [
        "    - root.work()  <-- Current Call",
        '        """Work."""',
        "        - root.work.step(n=1, size=0)",
        '            """Take a step."""',
        '            return "result 1"',
        "            Status: success, Nms",
    ]


def test_an_older_entry_keeps_its_call_error_and_status():
    @agentic_function
    def root():
        agentic_function(lambda: runtime.exec("Hi"), name="chat", render="detail")()
        with suppress(ZeroDivisionError):
            agentic_function(lambda by: 1 / by, name="divide")(0)
        agentic_function(lambda hidden: 1, name="count", render="result")("argument")
        step(0)
        step(1)
        return summary(children=-1, results=1)

    assert untimed(root()).split("\n")[2:] == [
        "    - root.chat()",
        "        Status: success, Nms",
        "    - root.divide(by=0)",
        '        Error: "division by zero"',
        "        Status: error, Nms",
        "    - root.count",
        "    - root.step(n=0, size=0)",
        "        Status: success, Nms",
        "    - root.step(n=1, size=0)",
        '        """Take a step."""',
        '        return "result 1"',
        "        Status: success, Nms",
    ]


def family(look):
    """What `look` returns in a call with the steps 0 to 3 as its siblings, and 4 to 7 as its children."""
    middle = agentic_function(lambda: [step(n, 100) for n in range(4, 8)] and look(), name="middle")
    return agentic_function(lambda: [step(n, 100) for n in range(4)] and middle(), name="root")()


def test_results_counts_siblings_and_children_each_by_themselves():
    assert results(family(lambda: summary(children=-1, results=2))) == [2, 3, 6, 7]


def test_a_budget_drops_siblings_then_children_then_ancestors():
    texts = family(lambda: [summary(children=-1, max_tokens=budget) for budget in range(800, -1, -5)])
    shown = [(calls(text), "- root()" in text) for text in texts]
    expected = [(list(range(first, 8)), True) for first in range(9)] + [([], False)]
    assert [each for each, _ in itertools.groupby(shown)] == expected
    assert texts[-1].split("\n")[1:] == [
        "(4 earlier calls and 1 outer call left out to fit the budget)",
        "- root.middle()  <-- Current Call",
        "    (4 earlier calls left out to fit the budget)",
    ]


def test_filters_reach_into_children_and_an_older_branch_hides_all_its_results():
    group = agentic_function(lambda n: step(n), name="group")

    @agentic_function
    def root():
        for n in range(3):
            group(n)
        return summary(children=-1, branch=["group"], exclude=["root/group_0"], results=1)

    text = root()
    assert (calls(text), results(text)) == ([1, 2], [2, 2])


def test_a_compressed_call_sees_its_children_only_while_it_runs():
    packed = agentic_function(lambda: step(0) and summary(children=-1), compress=True)
    assert calls(packed()) == [0]
    assert calls(packed.context.summarize(children=-1)) == []


@pytest.mark.parametrize("query", [{}, {"results": 0}], ids=str)
def test_a_secret_learnt_later_is_masked_in_children_that_were_shown_before(query):
    @agentic_function
    def root():
        step("hunter22-hunter22")
        before = summary(children=-1, **query)
        agentic_function(lambda password: None)("hunter22-hunter22")
        return before, summary(children=-1, **query)

    assert ["hunter22" in text for text in root()] == [True, False]


@pytest.mark.parametrize(
    "bad", [{"children": -2}, {"children": True}, {"results": None}, {"stride": 0}, {"stride": 1.5}], ids=str
)
def test_a_bad_count_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        agentic.Context().summarize(**bad)
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        agentic_function(summarize=bad)(lambda: None)


WHERE = st.sampled_from(["siblings", "children"])
SIZES = st.lists(st.integers(0, 200), min_size=1, max_size=16)
COUNTS = st.integers(-1, 8)
STRIDES = st.integers(1, 6)
FILTERS = st.sampled_from([{}, {"exclude": ["nothing"]}])


def kept(total, allowed, stride):
    """The rule, written in the plainest way."""
    dropped = 0 if allowed == -1 else max(total - allowed, 0)
    while dropped % stride and dropped < total - 1:
        dropped += 1
    return list(range(dropped, total))


def repeated_part(text, where):
    """What the next prompt starts with, if nothing more is let go."""
    text = re.sub(r"\n.*left out to fit the budget\)", "", text)
    return text if where == "children" else text[: text.rindex("\n")]


@given(WHERE, SIZES, COUNTS, COUNTS, STRIDES, FILTERS)
def test_a_window_and_results_let_go_of_whole_strides(where, sizes, window, latest, stride, filters):
    texts = prompts(sizes, where, **{where: window}, results=latest, stride=stride, **filters)
    for total, text in enumerate(texts, 1):
        assert calls(text) == kept(total, window, stride)
        assert results(text) == [n for n in kept(total, latest, stride) if n in calls(text)]
    for earlier, later in itertools.pairwise(texts):
        if set(calls(earlier)) <= set(calls(later)) and set(results(earlier)) <= set(results(later)):
            assert later.startswith(repeated_part(earlier, where))


@given(WHERE, SIZES, COUNTS, COUNTS, STRIDES, st.integers(60, 700), FILTERS)
def test_a_budget_lets_go_of_whole_strides_and_is_kept(where, sizes, window, latest, stride, budget, filters):
    query = {where: window, "results": latest, "stride": stride, "max_tokens": budget, **filters}
    texts = prompts(sizes, where, **query)
    for total, text in enumerate(texts, 1):
        allowed, shown = kept(total, window, stride), calls(text)
        assert len(text.encode()) <= 3 * budget
        assert shown == allowed[len(allowed) - len(shown) :]
        assert len(shown) <= 1 or shown[0] % stride == 0
        assert results(text) == [n for n in kept(total, latest, stride) if n in shown]
        assert sum(map(int, re.findall(r"(\d+) earlier call", text))) == len(allowed) - len(shown)
    for earlier, later in itertools.pairwise(texts):
        if calls(earlier) and calls(earlier)[0] == min(calls(later), default=None):
            is_same_stride = set(results(earlier)) <= set(results(later))
            assert later.startswith(repeated_part(earlier, where)) == is_same_stride


@given(WHERE, SIZES, STRIDES, st.integers(60, 700))
def test_a_stride_drops_no_more_than_it_must(where, sizes, stride, budget):
    @agentic_function
    def loop():
        for n, size in enumerate(sizes):
            step(n, size)
        return agentic_function(lambda: both())() if where == "siblings" else both()

    def both():
        return [calls(summary(children=-1, max_tokens=budget, stride=each)) for each in (1, stride)]

    plain, strided = loop()
    assert strided == kept(len(sizes), len(plain), stride)


@pytest.mark.parametrize("where", ["siblings", "children"])
def test_strides_stay_in_step_when_old_calls_leave_memory(where):
    agentic.configure(max_nodes=100)
    texts = prompts([0] * 200, where, **{where: 10}, stride=7)
    assert [calls(text) for text in texts] == [kept(total, 10, 7) for total in range(1, 201)]


def cost(texts):
    """In characters. What a prompt shares with the start of the one before it counts a tenth."""
    cached = sum(len(commonprefix(pair)) for pair in itertools.pairwise(texts))  # noqa: RUF071 (these are no paths)
    return sum(map(len, texts)) - 0.9 * cached


LONG_LOOP = [1900 - len(f"result {n}") for n in range(100)]


@pytest.mark.parametrize("where", ["siblings", "children"])
def test_a_budget_with_a_stride_costs_at_most_six_tenths_of_the_default(where):
    assert cost(prompts(LONG_LOOP, where, max_tokens=7500, stride=5)) <= 0.6 * cost(prompts(LONG_LOOP, where))


def test_a_long_loop_costs_what_the_docs_say():
    queries = [{}, {"max_tokens": 7500}, {"max_tokens": 7500, "stride": 5}, {"results": 10, "stride": 5}]
    default, *others = (cost(prompts(LONG_LOOP, "siblings", **query)) for query in queries)
    assert [each / default for each in others] == pytest.approx([1.67, 0.47, 0.45], abs=0.01)
