"""What a run of the support agent leaves behind, and what it should have recorded."""

import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from frameworks import worker
from frameworks.cases import ALONE, BESIDE_OTHERS

import agentic
from support import saved
from support.collector import Collector
from support.support_server import (
    ANSWER,
    API_KEY,
    KEY_PIECES,
    LOOK_UP,
    ORDER,
    ORDER_KEY,
    QUESTION,
    REFUNDS,
    SYSTEM,
    TURNS,
    SupportServer,
)

SECRETS = (API_KEY, *KEY_PIECES)
TOOL_CALLS = (LOOK_UP, *REFUNDS)
TOKENS = [(turn.input_tokens, turn.cached_tokens, turn.output_tokens) for turn in TURNS]
TOTAL_TOKENS = tuple(map(sum, zip(*TOKENS, strict=True)))
COST = (500 * worker.PRICES["input"] + 300 * worker.PRICES["cache_read"] + 79 * worker.PRICES["output"]) / 1e6
MASKED_ANSWER = ANSWER.replace(ORDER_KEY, "[redacted]")
RESULTS = {
    "call_order": ORDER["note"].replace(ORDER_KEY, "[redacted]"),
    "call_kettle": "Refunded $49 for the kettle.",
    "call_mug": "Refunded $12 for the mug.",
}


def _asking_for(calls):
    return [("assistant", call.id, call.name, call.arguments) for call in calls]


def _results_of(calls):
    return [("result", call.id, RESULTS[call.id]) for call in calls]


REPLIES = [_asking_for([LOOK_UP]), _asking_for(REFUNDS), [("assistant", MASKED_ANSWER)]]
PROMPTS = [[("system", SYSTEM), ("user", QUESTION)]]
PROMPTS.append([*PROMPTS[0], *REPLIES[0], *_results_of([LOOK_UP])])
PROMPTS.append([*PROMPTS[1], *REPLIES[1], *_results_of(REFUNDS)])


def sentence_in(result):
    """Each framework writes a tool's result in its own way. This is the part that they have in common."""
    found = re.search(r"Paid with \S+ by card\.|Refunded \$\d+ for the \w+\.", str(result))
    return found[0] if found else result


def transcript(messages):
    """A row for each part, less the model's reasoning, which only some formats have."""
    rows = []
    for message in messages:
        for part in message["parts"]:
            if part["type"] == "text":
                rows.append((message["role"], part["content"]))
            elif part["type"] == "tool_call":
                rows.append((message["role"], part["id"], part["name"], part["arguments"]))
            elif part["type"] == "tool_call_response":
                rows.append(("result", part["id"], sentence_in(part["response"])))
            elif part["type"] != "reasoning":
                rows.append((message["role"], part))
    return rows


def prompt_of(call):
    return transcript([{"role": "system", "parts": call.system}, *call.messages])


def tokens_of(usage):
    return usage.input_tokens, usage.cache_read_tokens, usage.output_tokens


@dataclass
class Run:
    answer: str
    warnings: list
    folder: Path
    server: SupportServer
    spans: list

    @property
    def root(self):
        (path,) = saved(self.folder)
        return agentic.load(path)

    @property
    def calls(self):
        return [call for node in self.root.walk() for call in node.llm_calls]

    @property
    def callers(self):
        return tuple(node.path for node in self.root.walk() for _ in node.llm_calls)

    def files_with_a_secret(self):
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        assert {".jsonl", ".md"} <= {path.suffix for path in files}
        return [path.name for path in files if _has_secret(path.read_bytes())]

    def spans_with_a_secret(self):
        assert self.spans
        return [span.name for span in self.spans if _has_secret(span.raw.SerializeToString())]


def _has_secret(data):
    return any(secret.encode() in data for secret in SECRETS)


class Runs:
    """Runs each case once for all the tests, along with the other cases that can share its process."""

    def __init__(self, new_folder):
        self._new_folder = new_folder
        self._outcomes = {}

    def get(self, case, is_instrumented):
        if (case, is_instrumented) not in self._outcomes:
            self._run_all_beside(case.others)
        outcome = self._outcomes[case, is_instrumented]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _run_all_beside(self, others):
        cases = [case for case in (*ALONE, *BESIDE_OTHERS) if case.others == others]
        with closing(worker.Worker(others)) as process:
            for is_instrumented in (False, True) if others else (True,):
                for case in cases:
                    try:
                        outcome = self._run(process, case.agent, is_instrumented)
                    except Exception as error:  # it fails the tests of this case, and no others
                        outcome = error
                    self._outcomes[case, is_instrumented] = outcome

    def _run(self, process, agent, is_instrumented):
        folder = self._new_folder()
        with closing(SupportServer()) as server, closing(Collector()) as collector:
            arguments = (agent, is_instrumented, server.environment, folder, collector.url)
            answer, warnings = process.call(worker.record, *arguments)
        return Run(answer, warnings, folder, server, collector.spans)
