"""The secrets in the process's environment variables, which every run knows from its start."""

import base64
import os
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from agentic._secrets import assignments, heuristics, shapes
from agentic._secrets.known import KnownSecrets, Reach, spellings
from agentic._secrets.names import Secrecy, SecretNames
from agentic._secrets.patterns import regex
from agentic._secrets.work import Work

_MIN_PASSPHRASE = 12
_PATH_OR_URL = regex(r"(?:[~.]{0,2}/|[A-Za-z]:\\)[\w./\\ -]*|[a-z][a-z\d+]*://.*")
_LIST_SEPARATORS = regex(r"[\s,;]+|=(?!=|$)")


class Environment:
    """The secrets of `os.environ`. The variables are read again only when they have changed."""

    def __init__(self, names: SecretNames) -> None:
        self._names = names
        self._last: tuple[Mapping[str, str], KnownSecrets | None] = ({}, None)

    def secrets(self) -> KnownSecrets | None:
        """Return the secrets, or None if there are none. It is the same object for as long as they are the same."""
        # `os.environ` decodes each entry that is read. The dict behind it is compared in a microsecond.
        undecoded = getattr(os.environ, "_data", os.environ)
        variables, known = self._last
        if undecoded != variables:
            variables = dict(undecoded)
            fresh = self._read(variables)
            if known is None or known.reach != fresh.reach:
                known = fresh if fresh.reach else None
            self._last = (variables, known)
        return known

    def _read(self, variables: Mapping[str, str]) -> KnownSecrets:
        known = KnownSecrets()
        for name, value in variables.items():
            for secret in self._secrets_of(os.fsdecode(name), os.fsdecode(value)):
                as_base64 = base64.b64encode(os.fsencode(secret)).decode().rstrip("=")
                for spelling in (*spellings(secret), *spellings(as_base64)[:1]):
                    if spelling not in known.reach:
                        known.add(spelling, Reach.WORD if heuristics.is_plain_word(spelling) else Reach.ANYWHERE)
        return known

    def _secrets_of(self, name: str, value: str) -> Iterator[str]:
        """Yield a variable's value if it is a secret, and the secrets that are part of it."""
        secrecy = Secrecy.NONE if name == "PWD" else self._names[name]
        if is_secret_setting(name, value, secrecy):
            yield value
        if not secrecy and not self._names.are_rules_for(name):
            return
        if (secrecy or name.endswith("_HEADERS")) and not value.startswith("{"):  # `API_KEYS=a,b`
            parts = _LIST_SEPARATORS.split(value if secrecy else unquote(value))
            yield from (part for part in parts if part != value and heuristics.is_random(part))
        if "@" in value:  # `DATABASE_URL=postgres://app:x@db`
            yield from filter(heuristics.is_credential, shapes.url_passwords(value))
        if "=" in value or '":' in value:  # `DB_CONN=Server=a;Password=x`
            work = Work(len(value))
            for start, end, _ in work.collect(assignments.find(value, self._names, work)):
                if heuristics.is_credential(value[start:end]):
                    yield value[start:end]


def is_secret_setting(name: str, value: str, secrecy: Secrecy) -> bool:
    """Whether a value that the program keeps under this name is a secret, and unusual enough to mask everywhere."""
    return heuristics.is_secret_in_column(value, secrecy) or (secrecy is Secrecy.SURE and _is_passphrase(name, value))


def _is_passphrase(name: str, value: str) -> bool:
    """Whether the value of a sure name is too long to turn up by chance, and says more than where the secret is."""
    if len(value) < _MIN_PASSPHRASE or _PATH_OR_URL.fullmatch(value) or heuristics.is_own_name(value, name):
        return False
    return heuristics.is_secret_under(name, value, Secrecy.SURE)
