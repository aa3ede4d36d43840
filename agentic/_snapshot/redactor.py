"""Masks secrets in text: by their shape, and by their having been seen under a secret name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from agentic._snapshot import assignments, shapes
from agentic._snapshot.names import MARK, SecretNames
from agentic._snapshot.shapes import Region

MIN_SECRET = 6
_MAX_SECRET = 16_384
_MAX_KNOWN = 100_000
_FEW = 200
_GROUP, _MAX_REMEMBERED = 4096, 20_000
_ESCAPED = re.compile(r"[^ -~]|[\\\"']")
_POSITIONAL = ("^", "$", r"\A", r"\Z", r"\z", "(?<", "(?=", "(?!")
_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)


class Rules:
    """What counts as a secret, under one configuration."""

    def __init__(
        self,
        builtin: bool = True,
        names: Iterable[str] = (),
        patterns: Iterable[str | re.Pattern[str]] = (),
        allowed: Iterable[str] = (),
    ) -> None:
        self.builtin = builtin
        self.names = SecretNames(names, allowed, builtin)
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self.anchored = any(char in p.pattern for p in self._patterns for char in _POSITIONAL)
        """A pattern depends on what surrounds its match, so strings can't be joined for it."""
        self._harmless: dict[int, tuple[SecretNames, set[int]]] = {}
        self._docstrings: dict[str, str] = {}

    def harmless(self, names: SecretNames) -> set[int]:
        """Hashes of texts with no secret shape or assignment in them.

        An agent passes its whole conversation again at each turn, and only the end of it is new.
        """
        known = self._harmless.get(id(names))
        if known is None or len(known[1]) > _MAX_REMEMBERED:
            if len(self._harmless) > 64:
                self._harmless.clear()
            known = self._harmless[id(names)] = (names, set())
        return known[1]

    def by_shape(self, text: str) -> list[Region]:
        regions = shapes.find(text) if self.builtin else []
        for pattern in self._patterns:
            regions += (match.span() for match in pattern.finditer(text) if match[0])
        return regions

    def docstring(self, text: str) -> str:
        """Only whole keys are masked in a docstring: it is an instruction, and may well speak of passwords."""
        masked = self._docstrings.get(text)
        if masked is None:
            if len(self._docstrings) > 10_000:
                self._docstrings.clear()
            masked = self._docstrings[text] = _mask(encodable(text), self.by_shape(encodable(text)))
        return masked


class Redactor:
    """The rules, and the secrets that one run has shown so far."""

    __slots__ = ("_by_start", "_has_escapable", "known", "longest", "rules", "version")

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.version = 0
        """Goes up with each new secret. Text captured at an earlier version may still hold that one."""
        self.longest = 0
        self._has_escapable = False
        self.known: dict[str, None] = {}
        self._by_start: dict[str, set[int]] = {}

    def learn(self, secret: str) -> None:
        secret = secret[:_MAX_SECRET]
        if len(secret) < MIN_SECRET or secret in self.known or MARK in secret or secret in MARK:
            return
        secret = encodable(secret)
        # As error messages, URLs and headers spell it, too.
        forms = {secret, secret.strip(), _SCHEME.sub("", secret, 1)}
        if not (secret.isascii() and secret.isalnum()):
            escaped = secret.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            forms |= {escaped, repr(secret)[1:-1], ascii(secret)[1:-1], quote(secret, ""), quote_plus(secret)}
            # An error that quotes an error escapes twice. What lies between the escapes stays the same.
            forms.update(part for part in _ESCAPED.split(secret, 64) if len(part) >= 16 and " " not in part)
        self._add(forms)

    def _add(self, forms: Iterable[str]) -> None:
        for form in forms:
            self._has_escapable |= '"' in form or "\\" in form or not form.isprintable()
            if len(form) >= MIN_SECRET:
                self.known[form] = None
                self._by_start.setdefault(form[:MIN_SECRET], set()).add(len(form))
                self.longest = max(self.longest, len(form))
        if len(self.known) > _MAX_KNOWN:
            kept = list(self.known)
            self.known = dict.fromkeys(kept[: _MAX_KNOWN // 4] + kept[-_MAX_KNOWN // 2 :])
            self._index()
        self.version += 1

    def inherit(self, other: Redactor) -> None:
        """Learn what another knows: a run may be handed the secrets of the session or the run that it starts in."""
        if (
            other is not self
            and other.version
            and (new := [form for form in list(other.known) if form not in self.known])
        ):
            self._add(new)

    def copy(self) -> Redactor:
        """One that knows as much, and whose learning changes nothing here."""
        other = Redactor(self.rules)
        other.inherit(self)
        return other

    def _index(self) -> None:
        by_start: dict[str, set[int]] = {}
        for form in list(self.known):
            by_start.setdefault(form[:MIN_SECRET], set()).add(len(form))
        self._by_start = by_start

    def suspects(self, strings: list[str], size: int, names: SecretNames) -> bool:
        """Whether `scrub` might change any of these. One pass over them all is quicker than one for each."""
        if self.rules.anchored or (self.known and any(self._by_value("\0".join(strings)))):
            return True
        if size <= _GROUP:
            text = "\0".join(strings)
            return bool(self.rules.by_shape(text) or assignments.find(text, names))
        # In groups, so that only the neighbours of a secret have to be looked at again.
        seen, found = self.rules.harmless(names), False
        fresh = list({text: None for text in strings if hash(text) not in seen})
        count = max(len(fresh) * _GROUP // (sum(map(len, fresh)) + 1), 1)
        for start in range(0, len(fresh), count):
            text = "\0".join(group := fresh[start : start + count])
            if self.rules.by_shape(text) or assignments.find(text, names):
                found = True
            else:
                seen.update(map(hash, group))
        return found

    def scrub(self, text: str, names: SecretNames) -> str:
        text = encodable(text)
        seen = self.rules.harmless(names)
        if hash(text) in seen:
            return self.mask_known(text) if self.known else text
        regions = self.rules.by_shape(text)
        for start, end in assignments.find(text, names):
            regions.append((start, end))
            if any(char.isdigit() for char in text[start:end]):  # a plain word would be masked all over
                self.learn(text[start:end])
        if not regions:
            seen.add(hash(text))
        return _mask(text, [*regions, *self._by_value(text)])

    def may_be_in(self, json: str) -> bool:
        """False only if no known secret is in this JSON, where one with a quote in it would be spelt otherwise."""
        return (self._has_escapable and "\\" in json) or any(self._by_value(json))

    def mask_known(self, text: str, keep_lines: bool = False) -> str:
        """With `keep_lines`, a secret of several lines leaves its line breaks behind."""
        return _mask(text, list(self._by_value(text)), keep_lines)

    def _by_value(self, text: str) -> Iterator[Region]:
        known = self.known
        if len(known) <= _FEW:
            for secret in list(known):
                start = text.find(secret)
                while start >= 0:
                    yield start, start + len(secret)
                    start = text.find(secret, start + len(secret))
            return
        for start in range(len(text) - MIN_SECRET + 1):
            if lengths := self._by_start.get(text[start : start + MIN_SECRET]):
                yield from ((start, start + n) for n in tuple(lengths) if text[start : start + n] in known)


def _mask(text: str, regions: list[Region], keep_lines: bool = False) -> str:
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
