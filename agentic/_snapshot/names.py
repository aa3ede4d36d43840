"""Which names hold secrets. Names are compared by their words, whatever the case style."""

from __future__ import annotations

import re
from collections.abc import Iterable

MARK = "[redacted]"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_MAX_CACHED = 20_000


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Secret wherever they stand in a name: `password_again`, `secret_value`.
_ANYWHERE = _set("password passwords passwd passphrase secret secrets credential credentials apikey apikeys")
# Secret as a name's last word: `access_token`, but not `token_count`.
_LAST = _set("token authorization auth cookie cookies pwd jwt bearer creds cvv otp")
_BEFORE_KEY = _set(
    "api access private secret signing encryption license master account subscription session auth client "
    "app ssh service admin openai anthropic stripe groq gemini mistral cohere sendgrid twilio azure aws"
)
_BEFORE_TOKENS = _set("access refresh auth api oauth bearer")
_JOINED = ("password", "passwd", "secret", "apikey", "accesskey", "secretkey", "privatekey", "accesstoken",
           "authtoken", "apitoken", "refreshtoken", "csrftoken", "connectionstring")  # fmt: skip
# A model's tokens and a listing's cursors are not secrets.
_BEFORE_HARMLESS_TOKEN = _set(
    "max min num eos bos pad unk sep cls mask stop start end first last next prev page pagination "
    "continuation per special input output prompt completion cancel cancellation unexpected"
)
# As a last word these make a name describe a secret, not hold one: `password_length`, `secret_name`.
_ABOUT = _set(
    "length len count policy rules strength name names id ids arn url uri file path dir field label type "
    "kind required enabled set valid expiry expires at days prompt env var version manager provider reset"
)


DESCRIPTIVE = _set(
    "type kind name title description format domain path host status scope scopes provider region required "
    "user username email expires samesite token_type"
)
"""Keys inside a secret whose values are masked there, but are no secrets elsewhere."""


def words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def _is_secret(parts: tuple[str, ...]) -> bool:
    if parts[-1] in ("value", "header", "string", "str", "b", "base", "hex") and _is_secret(parts[:-1] or ("",)):
        return True
    last, before = parts[-1], parts[-2] if len(parts) > 1 else ""
    if last in _ABOUT:
        return False
    if last == "token":
        return before not in _BEFORE_HARMLESS_TOKEN
    return (
        last in _LAST
        or (last in ("key", "keys") and before in _BEFORE_KEY)
        or (last == "tokens" and before in _BEFORE_TOKENS)
        or (last == "pass" and before in ("db", "smtp", "user", "admin", "proxy", "ftp", "mail"))
        or any((first + second).endswith(_JOINED) for first, second in zip(("", *parts), parts, strict=False))
        or not _ANYWHERE.isdisjoint(parts)
    )


class SecretNames(dict[str, bool]):
    """`names[name]` says whether a value under that name is a secret, and remembers the answer."""

    def __init__(self, added: Iterable[str] = (), allowed: Iterable[str] = (), builtin: bool = True) -> None:
        self._added, self._allowed, self._builtin = tuple(added), tuple(allowed), builtin
        self._endings = [parts for name in self._added if (parts := words(name))]
        self._exceptions = {words(name) for name in self._allowed}
        self._wider: dict[tuple[str, ...], SecretNames] = {}

    def plus(self, added: tuple[str, ...]) -> SecretNames:
        """These names and some more. It is made once, so that it remembers its answers too."""
        if added not in self._wider:
            self._wider[added] = SecretNames((*self._added, *added), self._allowed, self._builtin)
        return self._wider[added]

    def __missing__(self, name: str) -> bool:
        if len(name) > 128:
            return False
        parts = words(name)
        secret = name in self._added or any(parts[-len(ending) :] == ending for ending in self._endings)
        # A sentence or a file's path may mention a password without naming one.
        if not secret and parts and self._builtin and parts not in self._exceptions:
            secret = name.count(" ") < 4 and not _HARMLESS.search(name) and _is_secret(parts)
        if len(self) >= _MAX_CACHED:
            self.clear()
        self[name] = secret
        return secret


_HARMLESS = re.compile(r"\.(?:py|js|ts|go|rs|java|rb|c|h|md|html)$|^PWD$")
