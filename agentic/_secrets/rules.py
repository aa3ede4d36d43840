"""What counts as a secret, under one configuration."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from agentic._secrets import assignments, commands, heuristics, manifests, nearby, shapes
from agentic._secrets.environment import Environment
from agentic._secrets.names import MARK, Secrecy, SecretNames
from agentic._secrets.shapes import Region
from agentic._secrets.work import JUDGE, OutOfWorkError, Work

_MAX_REMEMBERED = 20_000
_MAX_REGIONS = 8  # of a text that is remembered
_KEPT_START = 4096  # of a text that is past the limit on work
_POSITIONAL = ("^", "$", r"\A", r"\Z", r"\z", "(?<", "(?=", "(?!")


@dataclass(slots=True)
class Findings:
    """Where the rules found secrets in one text. It holds none of them."""

    masked: list[Region]
    followed: list[assignments.Found]


@dataclass(slots=True)
class Memory:
    """What the rules made of earlier texts under one set of names, by each text's hash.

    An agent passes its whole conversation again at each turn, and only the end of it is new.
    """

    names: SecretNames
    harmless: set[int] = field(default_factory=set)
    findings: dict[int, Findings] = field(default_factory=dict)


_NOTHING = Findings([], [])


class Rules:
    """The built-in rules and the user's. Every run under one configuration shares them."""

    def __init__(
        self,
        builtin: bool = True,
        names: Iterable[str] = (),
        patterns: Iterable[str | re.Pattern[str]] = (),
        allowed: Iterable[str] = (),
    ) -> None:
        self.builtin = builtin
        self.names = SecretNames(names, allowed, builtin)
        self.environment = Environment(self.names)
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self.anchored = any(char in p.pattern for p in self._patterns for char in _POSITIONAL)
        """A pattern depends on what surrounds its match, so strings can't be joined for it."""
        self._memories: dict[int, Memory] = {}
        self._docstrings: dict[str, str] = {}

    def memory(self, names: SecretNames) -> Memory:
        """It starts afresh when it is full."""
        memory = self._memories.get(id(names))
        if memory is None or len(memory.harmless) + len(memory.findings) > _MAX_REMEMBERED:
            if len(self._memories) > 64:
                self._memories.clear()
            memory = self._memories[id(names)] = Memory(names)
        return memory

    def find(self, text: str, names: SecretNames, work: Work) -> Findings:
        """As `scan`, without reading a text again that it has met before."""
        memory, key = self.memory(names), hash(text)
        if key in memory.harmless:
            return _NOTHING
        if findings := memory.findings.get(key):
            return findings
        findings = self.scan(text, names, work)
        if not findings.masked:
            memory.harmless.add(key)
        elif len(findings.masked) <= _MAX_REGIONS and not work.is_spent:
            memory.findings[key] = findings
        return findings

    def scan(self, text: str, names: SecretNames, work: Work) -> Findings:
        """The secrets in a text, by shape and by name. If the work runs out, the rest of the text is among them."""
        findings = Findings([], [])
        was_spent = work.is_spent
        try:
            self._scan(text, names, work, findings)
        except OutOfWorkError as error:
            if was_spent:
                return Findings([(0, len(text))], [])
            # The later rules have read none of it. They read the start now, in at most the base amount of work.
            kept = text[: min(error.position, _KEPT_START)]
            findings = self.scan(kept, names, Work(0)) if len(kept) < len(text) else Findings([], [])
            end = max(len(kept) - heuristics.JUDGED, 0)  # a secret may be cut in two there
            return Findings([*findings.masked, (end, len(text))], findings.followed)
        return findings

    def _scan(self, text: str, names: SecretNames, work: Work, findings: Findings) -> None:
        findings.masked += self._by_shape(text, work)
        for found in self._by_name(text, names, work):
            work.spend(JUDGE, found.start)
            findings.masked.append((found.start, found.end))
            if _is_followed(text, found):
                findings.followed.append(found)

    def _by_shape(self, text: str, work: Work) -> list[Region]:
        """The secrets that their own look gives away."""
        regions = shapes.find(text, work) if self.builtin else []
        for pattern in self._patterns:
            regions += (match.span() for match in pattern.finditer(text) if match[0])
        return regions

    def _by_name(self, text: str, names: SecretNames, work: Work) -> Iterator[assignments.Found]:
        """The secrets that a name in the text gives away."""
        settled = set()
        if ":" in text or "=" in text:
            for found in assignments.find(text, names, work):
                settled.add(found.start)
                yield found
            if names.builtin:
                yield from manifests.find(text, work)
        if "-" in text or "V" in text:
            yield from commands.find(text, names, work)
        if len(text) > heuristics.MIN_CREDENTIAL:
            yield from nearby.find(text, names, work, settled)

    def docstring(self, text: str) -> str:
        """Only whole keys are masked in a docstring: it is an instruction, and may well speak of passwords."""
        masked = self._docstrings.get(text)
        if masked is None:
            if len(self._docstrings) > 10_000:
                self._docstrings.clear()
            masked = self._docstrings[text] = mask(encodable(text), self._by_shape(encodable(text), Work(sys.maxsize)))
        return masked


def _is_followed(text: str, found: assignments.Found) -> bool:
    """A plain word in a text is too likely to be prose or code for it to be masked all over the run."""
    value = text[found.start : found.end]
    return found.secrecy is Secrecy.MARKED or any(map(str.isdigit, value)) or heuristics.is_credential(value)


def mask(text: str, regions: list[Region], keep_lines: bool = False) -> str:
    """The text with a mark in place of each region. With `keep_lines`, a region leaves its line breaks behind."""
    if not regions:
        return text
    parts: list[str] = []
    done = 0
    for start, end in sorted(regions):
        if start >= done:
            parts += (text[done:start], MARK)
        if keep_lines:
            parts.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join(parts) + text[done:]


def encodable(text: str) -> str:
    """Half a surrogate pair is no UTF-8, and would lose a whole batch of spans."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
