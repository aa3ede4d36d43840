"""A run's memory is bounded in bytes, and neither its prompts nor its file show it."""

import asyncio
import gc
import re
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import Runtime, agentic_function
from support import run, saved

LIMIT = 2 << 20


def page(number):
    return f"{number} " * 50_000


fetch = agentic_function(lambda number, notes=None: page(number), name="fetch")


def held_after(work):
    """The bytes that are still allocated when the work is done, while its run is open."""

    @agentic_function
    def root():
        tracemalloc.start()
        try:
            work()
            # The least of several readings, as the journal's thread may be writing a long line.
            return min(time.sleep(0.05) or tracemalloc.get_traced_memory()[0] for _ in range(8))
        finally:
            tracemalloc.stop()

    return root(), root.context


@pytest.mark.slow
def test_a_long_run_keeps_no_copy_of_each_calls_line():
    step = agentic_function(lambda number: number, name="step", kind="tool")

    @agentic_function
    def root():
        for number in range(8_000):
            step(number)
        tracemalloc.start()
        try:
            for number in range(500):
                step(number)
            snapshot = tracemalloc.take_snapshot()
        finally:
            tracemalloc.stop()
        return sum(trace.size for trace in snapshot.filter_traces([tracemalloc.Filter(True, "*/_store/*")]).traces)

    assert root() < 500 * 200  # with the copies, a call takes over 1,000 bytes


@pytest.mark.parametrize("settings", [{}, {"save": "never"}, {"capture": "none"}], ids=str)
def test_large_results_leave_memory(settings):
    agentic.configure(max_run_bytes=LIMIT, **settings)
    held, root = held_after(lambda: [fetch(number) is None for number in range(100, 200)])
    assert held < 3 * LIMIT  # unbounded, it is 40 MB
    assert root.children[0].output.startswith("100 100 ")
    assert root.children[-1].output == page(199)


@pytest.mark.parametrize("save", ["always", "never"])
def test_one_long_calls_model_calls_leave_memory(save):
    agentic.configure(max_run_bytes=LIMIT, save=save)
    runtime = Runtime(lambda blocks, **_: "ok")
    held, root = held_after(lambda: [runtime.exec(page(number)) for number in range(100, 200)])
    assert held < 3 * LIMIT
    assert root.llm_calls[0].content[0]["text"].startswith("100 100 ")


def test_what_only_has_a_description_counts_by_its_real_size():
    agentic.configure(max_run_bytes=LIMIT)
    held, root = held_after(lambda: [agentic_function(bytes)(1 << 20) is None for _ in range(30)])
    assert held < 2 * LIMIT
    assert root.children[0].output == "<bytes: 1048576 bytes>"


def test_lists_of_numbers_leave_memory():
    agentic.configure(max_run_bytes=LIMIT // 8)
    embed = agentic_function(lambda seed: [seed + index / 4096 for index in range(3072)])
    held, root = held_after(lambda: [embed(seed) is None for seed in range(40)])
    assert held < LIMIT  # unbounded, it is 6 MB
    assert root.children[0].output[:2] == [0, 1 / 4096]


def test_a_result_that_is_masked_whole_leaves_memory():
    agentic.configure(max_run_bytes=1)
    root = agentic_function(lambda: agentic_function(page, redact=["return"])(1))
    root()
    assert root.context.children[0].output == "[redacted]"


def test_the_file_and_the_old_calls_are_whole_and_masked_though_the_folder_was_emptied(logs):
    agentic.configure(max_run_bytes=1)
    notes = [f"note {number} hunter22 " * 10 for number in range(60)]

    @agentic_function
    def root():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(agentic.bind(lambda number: fetch(number, notes[:number])), range(20, 60)))
        for path in logs.iterdir():
            path.unlink()
        agentic_function(lambda password: None)("hunter22")

    root()
    for node, live in zip(agentic.load(*saved(logs)).children[:-1], root.context.children, strict=False):
        number = node.params["number"]
        assert node.params["notes"] == [note.replace("hunter22", "[redacted]") for note in notes[:number]]
        assert node.output == live.output == page(number)
    assert len(list(logs.glob("2*"))) == 2


long_text = st.builds(lambda text, times: text * times, st.sampled_from(["word ", 'é"\n', "x"]), st.integers(0, 3000))
values = st.recursive(
    long_text | st.integers() | st.none() | st.builds(lambda count: list(range(count)), st.integers(0, 3000)),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "b", "c"]), inner),
    max_leaves=6,
)


@given(st.lists(values, max_size=3), st.sampled_from(["always", "never"]))
def test_prompts_and_views_are_the_same_under_any_limit(sent, save):
    def texts(limit):
        agentic.configure(
            max_run_bytes=limit, save=save, max_prompt_chars=300, max_value_bytes=9000, max_value_items=2000
        )
        echo = agentic_function(lambda value, number: value, name="echo")
        ask = agentic_function(lambda: agentic.current().summarize(), name="ask")
        root = agentic_function(lambda: [echo(value, 1) for value in sent] * 0 or [ask()], name="root")
        return re.sub(r"\d+ms", "", root()[0] + root.context.traceback() + root.context.children[0].tree()[:150])

    assert texts(1) == texts(1 << 30)


def test_a_finished_task_that_the_application_keeps_does_not_keep_the_run():
    tasks, roots = [], []

    async def model(blocks, **_):
        tasks.append(asyncio.create_task(asyncio.sleep(0)))
        return "ok"

    @agentic_function
    async def root():
        roots.append(weakref.ref(agentic.current()))
        tasks.append(asyncio.create_task(Runtime(model).async_exec("Hi")))
        await tasks[-1]

    asyncio.run(root())
    asyncio.run(root())
    gc.collect()
    assert [reference() for reference in roots] == [None, root.context]


def test_work_that_starts_after_its_run_is_gone_keeps_the_trace_and_the_secrets(logs):
    later = agentic_function(lambda text: None)
    root = agentic_function(lambda password: agentic.bind(later))
    bound, trace_id = root("hunter22"), root.context.trace_id
    root(None)
    gc.collect()
    bound("it is hunter22")
    assert later.context.trace_id == trace_id
    assert agentic.load(saved(logs)[-1]).params == {"text": "it is [redacted]"}


def test_a_command_says_so_when_a_run_does_not_fit(logs):
    agentic_function(lambda: [fetch(number) is None for number in range(100, 500)])()
    program = """
        import resource
        from agentic.cli import main
        with open("/proc/self/statm") as facts:
            used = int(facts.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (30 << 20), resource.RLIM_INFINITY))
        try:
            main(["show"])
        except SystemExit as ending:
            print(ending.code)
    """
    done = run(program)
    assert done.stdout == "2\n"
    assert re.fullmatch(r"Error: .*: at 76 MiB, it doesn't fit in memory\. .*\n", done.stderr)


def test_work_under_a_node_that_has_left_memory_stays_in_its_run():
    agentic.configure(max_nodes=3)
    later = agentic_function(lambda: None, name="later")

    @agentic_function
    def root():
        bound = agentic_function(lambda: [agentic.bind(later)])().pop()
        for number in range(9):
            fetch(number)
        gc.collect()
        bound()

    root()
    assert root.context.children[-1].path == "root/later_0"
