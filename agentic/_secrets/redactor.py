"""`Redactor`: masks the secrets that the rules find in a text, and the secrets that the run has seen before."""

from __future__ import annotations

import functools
import itertools
from bisect import bisect_right

from agentic._secrets import heuristics, sieve
from agentic._secrets.known import MIN_SECRET, KnownSecrets, Reach, spellings
from agentic._secrets.names import CUT, MARK, Region, Secrecy, SecretNames
from agentic._secrets.rules import Rules, encodable, mask
from agentic._secrets.work import Work

_MAX_SECRET = 16_384
_MAX_RECENT = 16  # secrets that the history lists one by one
_MAX_STORES = 4  # that are read in place; further ones are copied
_SHORT = 512  # scanning this much is quicker than remembering it
_MAX_CLEARED = 1000  # short strings that are remembered
_MANY = ""  # in the history, in place of secrets that aren't listed


class Redactor:
    """Masks the text of one run, and keeps the secrets of the environment and those that the run has shown."""

    __slots__ = ("_environment", "_history", "_inherited", "_own", "_stores", "rules")

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._own: KnownSecrets | None = None
        self._stores: tuple[KnownSecrets, ...] = ()  # its own, and those of others that it reads
        self._inherited: dict[int, int] = {}  # by a store's serial number: how many it had when last inherited
        self._history: list[str] = []  # what each version added
        # These are known before anything is captured, so they make no new version.
        self._environment = rules.environment.secrets()
        if self._environment is not None:
            self._stores = (self._environment,)

    def _follow_environment(self) -> None:
        """Learn the variables that have been set during the run, as by `load_dotenv()`."""
        current = self.rules.environment.secrets()
        if current is not self._environment and current is not None:
            self._environment = current
            for secret, reach in current.reach.items():
                self._add(secret, reach)

    @property
    def version(self) -> int:
        """A number that rises with each new secret. Text captured at an earlier version may still hold that secret."""
        return len(self._history)

    @property
    def longest(self) -> int:
        """The length of the longest known secret."""
        return max(store.longest for store in self._stores) if self._stores else 0

    def learn(self, secret: str, name: str = "", secrecy: Secrecy = Secrecy.SURE) -> None:
        """Follow a secret through the run, unless it is a placeholder or its own name and the user didn't mark it."""
        secret = encodable(secret[:_MAX_SECRET])
        if len(secret) < MIN_SECRET or self._knows(secret) or MARK in secret or secret in MARK:
            return
        if secrecy is not Secrecy.MARKED and (
            heuristics.is_placeholder(secret) or heuristics.is_own_name(secret, name)
        ):
            return
        for spelling in spellings(secret):
            if not heuristics.is_plain_word(spelling):
                self._add(spelling, Reach.ANYWHERE)
            elif spelling.isalpha() and secrecy is not Secrecy.MARKED:
                self._add(spelling, Reach.ALONE)
            else:
                self._add(spelling, Reach.WORD)

    def _knows(self, secret: str) -> bool:
        return any(secret in store.reach for store in self._stores)

    def _add(self, secret: str, reach: Reach) -> None:
        if self._knows(secret):
            return
        own = self._own
        if own is None:
            own = self._own = KnownSecrets()
            self._stores += (own,)
        own.add(secret, reach)
        self._history.append(secret)
        if len(self._history) > _MAX_RECENT:
            self._history[-_MAX_RECENT - 1] = _MANY

    def inherit(self, other: Redactor) -> None:
        """Learn another redactor's secrets, such as those of the session or the run in which this run starts.

        The other's stores are read in place, so this costs the same however many secrets they hold.
        """
        for store in other._stores:
            added = store.added
            if store is self._own or self._inherited.get(store.serial) == added:
                continue
            if store is self._environment and store in self._stores:
                continue
            if store not in self._stores and len(self._stores) >= _MAX_STORES:
                for secret, reach in list(store.reach.items()):
                    self._add(secret, reach)
            else:
                if store not in self._stores:
                    self._stores += (store,)
                self._history.append(_MANY)
            self._inherited[store.serial] = added

    def copy(self) -> Redactor:
        """Return a redactor that knows the same secrets, and learns new ones apart from this one."""
        other = Redactor(self.rules)
        other._stores = self._stores
        other._inherited = dict(self._inherited)
        other._environment = self._environment
        other._history = [_MANY] if self._history else []
        return other

    def changes(self, strings: list[str], size: int, names: SecretNames) -> dict[str, str]:
        """Return the masked form of each string that has a secret. `size` is the strings' total length.

        One pass over them all is quicker than a `scrub` of each.
        """
        self._follow_environment()
        if self.rules.anchored or (len(strings) == 1 and size > _SHORT):
            suspects = strings
        elif sieve.is_worth_using(size):
            suspects = self._scan_new(strings, size, names)
        else:
            suspects = self._scan(strings, size, names)
        if not suspects and not (self._stores and self._by_value("\0".join(strings))):
            return {}
        work = Work(size)  # for all together: many texts may cost no more than one of their length
        # All are judged before any is masked, as a later one may name a secret that an earlier one holds.
        regions = {text: self._by_rules(encodable(text), names, work) for text in suspects}
        if self._stores:
            others = [text for text in dict.fromkeys(strings) if text not in regions] if regions else strings
            regions |= {text: [] for text in _touched(others, self._by_value("\0".join(others)))}
        changed = {}
        for text, found in regions.items():
            whole = encodable(text)
            masked = mask(whole, found + self._by_value(whole))
            if text != MARK and masked != text:
                changed[text] = masked
        return changed

    def are_harmless(self, strings: list[str], names: SecretNames) -> bool:
        """Whether these few short strings surely hold no secret. It learns none.

        A call often gets the strings that its caller got, so those that the rules have cleared aren't scanned again.
        """
        self._follow_environment()
        cleared = self.rules.memory(names).short_harmless
        if not cleared.issuperset(map(hash, strings)):
            size = sum(map(len, strings))
            if self.rules.anchored or (self.rules.sieved(strings, size, names) and self._scan(strings, size, names)):
                return False
            if len(cleared) > _MAX_CLEARED:
                cleared.clear()
            cleared.update(map(hash, strings))
        return not (self._stores and self._by_value("\0".join(strings)))

    def _scan_new(self, strings: list[str], size: int, names: SecretNames) -> list[str]:
        """Return what `_scan` does, without reading the strings that the rules' cache or the sieve clears."""
        memory = self.rules.memory(names)
        harmless = memory.harmless
        unsure = [text for text in dict.fromkeys(strings) if hash(text) not in harmless]
        suspects = self.rules.sieved(unsure, size, names)
        new = [text for text in suspects if hash(text) not in memory.findings]
        if len(new) > 1:
            cleared = set(new).difference(self._scan(new, sum(map(len, unsure)), names))
            suspects = [text for text in suspects if text not in cleared]
        harmless.update(map(hash, set(unsure).difference(suspects)))
        return suspects

    def _scan(self, strings: list[str], size: int, names: SecretNames) -> list[str]:
        """Return the strings in which the rules may find a secret. They get the work of `size` characters."""
        regions = self.rules.scan("\0".join(strings), names, Work(size + len(strings))).masked
        return _touched(strings, regions) if regions else []

    def scrub(self, text: str, names: SecretNames) -> str:
        """Return the text with every secret masked. The secrets that it names are followed from now on."""
        text = encodable(text)
        self._follow_environment()
        return mask(text, self._by_rules(text, names, Work(len(text))) + self._by_value(text))

    def _by_rules(self, text: str, names: SecretNames, work: Work) -> list[Region]:
        """Return the places of the secrets that the rules find, and learn the ones that are to be followed."""
        findings = self.rules.find(text, names, work)
        for start, end, secrecy in findings.followed:
            self.learn(text[start:end], secrecy=secrecy)
        return findings.masked

    def may_be_in(self, json: str, since: int = 0) -> bool:
        """Whether this JSON may hold a known secret that was learnt after version `since`. False is certain."""
        if since == 0 and self._environment is not None and any(self._environment.find(json, in_words=True)):
            return True
        recent = self._learnt_since(since)
        if recent is not None:
            return any(secret in json for secret in recent)
        return any(any(store.find(json, in_words=True)) for store in self._stores if len(json) >= store.shortest)

    def may_show_in(self, text: str, since: int) -> bool:
        """Whether a text made of snapshots may hold a secret learnt after version `since`, whole or cut in two."""
        if self.may_be_in(text, since):
            return True
        recent = self._learnt_since(since)
        pieces = text.split(CUT)
        if recent is None:
            return len(pieces) > 1
        for secret in recent:
            if not secret.isprintable():  # it may be escaped or indented
                return True
            reach = len(secret) + 32
            start = secret[:MIN_SECRET]
            end = secret[-MIN_SECRET:]
            if any(start in head[-reach:] or end in tail[:reach] for head, tail in itertools.pairwise(pieces)):
                return True
        return False

    def _learnt_since(self, version: int) -> list[str] | None:
        """Return the secrets that were learnt after this version, or None if they are too many to list."""
        recent = self._history[version : version + _MAX_RECENT + 1]
        return None if _MANY in recent or len(recent) > _MAX_RECENT else recent

    def mask_known(self, text: str, keep_lines: bool = False) -> str:
        """Return the text with the known secrets masked. With `keep_lines`, a secret's line breaks stay."""
        return mask(text, self._by_value(text), keep_lines) if self._stores else text

    def mask_docstring(self, text: str) -> str:
        """Return a docstring without the secrets that have a known shape or a known value."""
        text = self.rules.docstring(text)
        if self._history:
            return self.mask_known(text)
        return _without_environment(text, self._stores[0]) if self._stores else text

    def mask_unfinished(self, text: str) -> str:
        """Return a text that broke off, masked at its end if a known secret starts there."""
        places = (store.unfinished_at(text) for store in self._stores)
        starts = [start for start in places if start is not None]
        return text[: min(starts)] + MARK if starts else text

    def _by_value(self, text: str) -> list[Region]:
        """Return the places of the known secrets."""
        regions: list[Region] = []
        for store in self._stores:
            if len(text) >= store.shortest:
                regions += store.find(text)
        return regions


@functools.lru_cache(1024)
def _without_environment(docstring: str, secrets: KnownSecrets) -> str:
    """Return a docstring without the environment's secrets, which never change once they are read."""
    return mask(docstring, list(secrets.find(docstring)))


def _touched(strings: list[str], regions: list[Region]) -> list[str]:
    """Return the strings that these regions of their joined text lie in."""
    if not regions:
        return []
    starts = list(itertools.accumulate((len(text) + 1 for text in strings), initial=0))
    touched: dict[str, None] = {}
    for start, end in regions:
        touched.update(dict.fromkeys(strings[bisect_right(starts, start) - 1 : bisect_right(starts, end - 1)]))
    return list(touched)
