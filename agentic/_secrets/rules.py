"""`Rules`: applies all the rules for secrets to a text, under one configuration."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from agentic._secrets import (
    assignments,
    beyond_ascii,
    commands,
    escapes,
    heuristics,
    manifests,
    nearby,
    pgpass,
    shapes,
    sieve,
)
from agentic._secrets.environment import Environment
from agentic._secrets.names import MARK, Found, Region, Secrecy, SecretNames
from agentic._secrets.work import UNLIMITED, Work

_MAX_REMEMBERED = 20_000
_MAX_REGIONS = 8  # of a text that is remembered
_POSITIONAL = ("^", "$", r"\A", r"\Z", r"\z", "(?<", "(?=", "(?!")


@dataclass(slots=True)
class Findings:
    """The places of the secrets in one text: all that are masked, and the ones to follow through the run."""

    masked: list[Region]
    followed: list[Found]
    is_complete: bool = True
    """False if the limit on work was reached."""


@dataclass(slots=True)
class Memory:
    """A cache of the findings in earlier texts under one set of names, by each text's hash.

    An agent passes its whole conversation again at each turn, and only the end of it is new.
    """

    names: SecretNames
    harmless: set[int] = field(default_factory=set)
    findings: dict[int, Findings] = field(default_factory=dict)
    short_harmless: set[int] = field(default_factory=set)
    """Kept apart, so that many small values don't push a conversation out."""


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
        """Return the cache for these names. A full cache is replaced by an empty one."""
        memory = self._memories.get(id(names))
        if memory is None or len(memory.harmless) + len(memory.findings) > _MAX_REMEMBERED:
            if len(self._memories) > 64:
                self._memories.clear()
            memory = self._memories[id(names)] = Memory(names)
        return memory

    def sieved(self, strings: list[str], size: int, names: SecretNames) -> list[str]:
        """Return the strings less some in which no rule can find a secret. `size` is roughly their total length."""
        if self._patterns or names.has_own or not sieve.is_worth_using(size):
            return strings
        return list(filter(sieve.has_clue, strings))

    def find(self, text: str, names: SecretNames, work: Work) -> Findings:
        """Return what `scan` does, from the cache if the text is in it."""
        memory = self.memory(names)
        key = hash(text)
        if key in memory.harmless:
            return _NOTHING
        findings = memory.findings.get(key)
        if findings:
            return findings
        findings = self.scan(text, names, work) if self.sieved([text], len(text), names) else _NOTHING
        if not findings.masked:
            memory.harmless.add(key)
        elif len(findings.masked) <= _MAX_REGIONS and findings.is_complete:
            memory.findings[key] = findings
        return findings

    def scan(self, text: str, names: SecretNames, work: Work) -> Findings:
        """Return the secrets in a text. If the work runs out, the part that wasn't checked counts as one."""
        work.checked_until = UNLIMITED
        findings = Findings(self._by_shape(text, work), [])
        for found in self._by_name(text, names, work):
            findings.masked.append((found.start, found.end))
            if _is_followed(text, found):
                findings.followed.append(found)
        if work.checked_until != UNLIMITED:
            # A secret may stand a little before the name at which a rule stopped.
            findings.masked.append((max(work.checked_until - heuristics.JUDGED, 0), len(text)))
            findings.is_complete = False
        return findings

    def _by_shape(self, text: str, work: Work) -> list[Region]:
        """Return the secrets that have a known shape, or match one of the user's patterns."""
        regions = shapes.find(text, work) if self.builtin else []
        for pattern in self._patterns:
            regions += (match.span() for match in pattern.finditer(text) if match[0])
        return regions

    def _by_name(self, text: str, names: SecretNames, work: Work) -> list[Found]:
        """Return the secrets that a name in the text gives away."""
        if names.builtin and sieve.needs_decoding(text):
            # Decoding shortens a text, so a rule that has to stop never reports a later place than it reached.
            return escapes.find(text, lambda decoded: self._by_plain_name(decoded, names, work))
        return self._by_plain_name(text, names, work)

    def _by_plain_name(self, text: str, names: SecretNames, work: Work) -> list[Found]:
        """Return the secrets that a name with no escapes in it gives away."""
        found: list[Found] = []
        if ":" in text or "=" in text:
            found += work.collect(assignments.find(text, names, work))
            if names.builtin and "Secret" in text:
                found += work.collect(manifests.find(text, work))
        if names.builtin:
            found += beyond_ascii.find(text, names, work)
            if ":" in text:
                found += work.collect(pgpass.find(text, work))
        if "-" in text or "V" in text:
            found += commands.find(text, names, work)
        if len(text) > heuristics.MIN_CREDENTIAL:
            found += nearby.find(text, names, work, found)
        return found

    def docstring(self, text: str) -> str:
        """Return a docstring masked by shape only. It is an instruction, and may well speak of passwords."""
        masked = self._docstrings.get(text)
        if masked is None:
            if len(self._docstrings) > 10_000:
                self._docstrings.clear()
            masked = self._docstrings[text] = mask(encodable(text), self._by_shape(encodable(text), Work(UNLIMITED)))
        return masked


def _is_followed(text: str, found: Found) -> bool:
    """Whether a secret is masked all over the run. A plain word is too likely to be prose or code for that."""
    value = text[found.start : found.end]
    return found.secrecy is Secrecy.MARKED or any(map(str.isdigit, value)) or heuristics.is_credential(value)


def mask(text: str, regions: list[Region], keep_lines: bool = False) -> str:
    """Return the text with a mark in place of each region. With `keep_lines`, a region's line breaks stay."""
    if not regions:
        return text
    parts: list[str] = []
    copied_until = 0
    for start, end in sorted(regions):
        if start >= copied_until:
            parts += (text[copied_until:start], MARK)
        if keep_lines:
            parts.append("\n" * text.count("\n", max(start, copied_until), end))
        copied_until = max(copied_until, end)
    return "".join(parts) + text[copied_until:]


def encodable(text: str) -> str:
    """Return the text with lone surrogates escaped. They are no UTF-8, and would lose a whole batch of spans."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
