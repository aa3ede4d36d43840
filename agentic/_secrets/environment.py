"""The secrets in the process's environment variables, which every run knows from its start."""

import os
from collections.abc import Iterator, Mapping

from agentic._secrets import heuristics, shapes
from agentic._secrets.known import KnownSecrets, Reach, spellings
from agentic._secrets.names import Secrecy, SecretNames


class Environment:
    """Reads the variables again only when they have changed."""

    def __init__(self, names: SecretNames) -> None:
        self._names = names
        self._last: tuple[Mapping[str, str], KnownSecrets | None] = ({}, None)

    def secrets(self) -> KnownSecrets | None:
        """None if there are none. It is the same object for as long as the secrets are the same."""
        # `os.environ` decodes each entry that is read. The dict behind it is compared in a microsecond.
        undecoded = getattr(os.environ, "_data", os.environ)
        seen, known = self._last
        if undecoded != seen:
            seen = dict(undecoded)
            fresh = self._read(seen)
            if known is None or known.reach != fresh.reach:
                known = fresh if fresh.reach else None
            self._last = (seen, known)
        return known

    def _read(self, variables: Mapping[str, str]) -> KnownSecrets:
        known = KnownSecrets()
        for name, value in variables.items():
            for secret in self._secrets_of(os.fsdecode(name), os.fsdecode(value)):
                for spelling in spellings(secret):
                    if spelling not in known.reach:
                        known.add(spelling, Reach.WORD if heuristics.is_plain_word(spelling) else Reach.ANYWHERE)
        return known

    def _secrets_of(self, name: str, value: str) -> Iterator[str]:
        secrecy = Secrecy.NONE if name == "PWD" else self._names[name]
        if heuristics.is_secret(value, Secrecy.MAYBE if secrecy is Secrecy.SURE else secrecy):
            yield value
        if "@" in value and self._names.are_rules_for(name):  # as in DATABASE_URL
            yield from filter(heuristics.is_credential, shapes.url_passwords(value))
