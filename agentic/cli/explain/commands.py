"""The commands that an explanation suggests. Each works as it is printed, whatever the run's calls are named."""

import os
import shlex
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from agentic._analysis.explanation import Explanation
from agentic._analysis.findings import Finding
from agentic._analysis.fork_point import fork_point
from agentic._store.keys import run_key
from agentic._store.unrecovered import is_recovered
from agentic._tracing.outer_root import kind_of_root
from agentic._tree.node import Node
from agentic.cli.explain.document import printed_size, reaches_output_unchanged

_MAX_WORD_BYTES = 400
_MAX_FINDINGS = 3  # that get a command of their own
_MAX_FORK_BYTES = 1200
_ID_CHARS = 12
_FORK = (
    "To try a change from the trouble on, put your program's command in place of COMMAND. "
    "The model is really asked from there. Tools don't run: they give their recorded results and errors."
)
_RECOVERY = "Calls that had ended are answered from the record, and the rest really run."
_RECOVER_PROCESS = f"To recover the run, put your program's command in place of COMMAND. {_RECOVERY}"
_RECOVER_CALL = f"To recover the run, call its function again with the same arguments, in this block. {_RECOVERY}"
_STUBS = " A tool that had not ended has no result, so put one in place of `null`."


class Command(NamedTuple):
    """A command line, with our own words for what it shows."""

    line: str
    purpose: str
    language: str = "sh"


class Commands:
    """Makes the commands for one explanation. `named_file` and `folders` are what the user gave."""

    def __init__(self, explained: Explanation, named_file: str | None, folders: Sequence[str]) -> None:
        self._explained = explained
        trace_id = explained.roots[0].trace_id
        if named_file is None and trace_id:
            self._run = trace_id[:_ID_CHARS]
        else:
            self._run = _as_argument(named_file or explained.main.file)
        self._is_found_by_id_alone = named_file is None and bool(trace_id) and not folders
        self._folder_options = [word for folder in folders for word in ("--dir", folder)]

    def to_see_more(self, findings: Sequence[Finding]) -> list[Command]:
        """Return the commands that show more, the most useful first."""
        stop = self._explained.stop
        wanted: list[tuple[Node | None, str]] = []
        if stop is not None:
            wanted.append((stop.node, "the call in full"))
            if stop.exchange is not None:
                wanted.append((stop.exchange.node, "the whole exchange"))
        for number, finding in enumerate(findings[:_MAX_FINDINGS], 1):
            wanted.append((self._node_at(finding.calls[0].path), f"finding {number}"))

        purposes: dict[str | None, str] = {}
        for node, purpose in wanted:
            if node is not None:
                # A span id stands in for a path that can't be printed as it is.
                place = node.path if _is_printable(node.path) else node.span_id
                purposes.setdefault(self._line("show", "--path", place), purpose)
        purposes[self._line("show")] = "every call, as a tree"
        if self._explained.main.is_live:
            purposes[self._line("show", "--follow")] = "the calls as they are made"
        purposes[self._line("explain", "--json")] = "every finding, with all its calls"
        return [Command(line, purpose) for line, purpose in purposes.items() if line is not None]

    @cached_property
    def fork(self) -> Command | None:
        """The command that runs the program again from the trouble, with COMMAND for the program's own."""
        explained = self._explained
        root = explained.main.root
        node = explained.stop.node if explained.stop is not None else None
        if node is None and explained.findings:
            node = self._node_at(explained.findings[0].calls[0].path)
        if node is None or explained.main.is_live:
            return None
        point = fork_point(root, node)
        if point is None:
            return None
        stubs = [word for name in point.unfinished_tools for word in ("--stub", f"{name}=null")]
        line = _joined(["agentic", "run", "--fork", self._to_rerun(), "--at", point.at.path, *stubs, "--", "COMMAND"])
        if line is None or printed_size(line) > _MAX_FORK_BYTES:
            return None
        return Command(line, _FORK + _STUBS if stubs else _FORK)

    @cached_property
    def is_recovered(self) -> bool:
        """Whether the run didn't succeed, and a recovery has finished it since."""
        main = self._explained.main
        return main.status != "success" and is_recovered(main.file, main.header, run_key(main.root))

    @cached_property
    def recover(self) -> Command | None:
        """The command or the Python that goes on with a killed run. A fork and a request can't be recovered."""
        main = self._explained.main
        kind = kind_of_root(main.root.record)
        if main.status != "killed" or main.header.forks is not None or kind == "request" or self.is_recovered:
            return None
        if kind == "process":
            line = _joined(["agentic", "run", "--recover", self._to_rerun(), "--", "COMMAND"])
            return None if line is None else Command(line, _RECOVER_PROCESS)
        file = _as_argument(main.file)
        block = f"with agentic.recover({file!r}):\n    ..."
        return Command(block, _RECOVER_CALL, "python") if _is_printable(file) else None

    def _to_rerun(self) -> str:
        """Return the RUN for a flag of `agentic run`, which takes one file."""
        is_one_file = self._is_found_by_id_alone and len(self._explained.parts) == 1
        return self._run if is_one_file else _as_argument(self._explained.main.file)

    def _line(self, command: str, *options: str) -> str | None:
        return _joined(["agentic", command, self._run, *self._folder_options, *options])

    def _node_at(self, path: str) -> Node | None:
        """Return the call that has a path, going down only through the calls whose paths begin it."""
        pending = list(self._explained.roots)
        while pending:
            node = pending.pop()
            if node.record.path == path:
                return node
            if path.startswith(node.record.path):
                pending += node.children
        return None


def _as_argument(file: str) -> str:
    """Return a file's path in a form that isn't taken for an option, from the working directory if it is below it."""
    file = file.removeprefix(os.path.join(os.getcwd(), ""))
    return os.path.join(os.curdir, file) if file.startswith("-") else file


def _is_printable(word: str) -> bool:
    """Whether a word is short, and reaches the reader unchanged."""
    is_short = 0 < printed_size(word) <= _MAX_WORD_BYTES
    return is_short and word.isprintable() and "```" not in word and reaches_output_unchanged(word)


def _joined(words: list[str]) -> str | None:
    """Return a command line with each word quoted for a shell, or None if a word can't be printed."""
    return shlex.join(words) if all(map(_is_printable, words)) else None
