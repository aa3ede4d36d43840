"""Which names hold secrets. Names are compared by their words, whatever the case style."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import NamedTuple

from agentic._secrets import languages
from agentic._secrets.patterns import regex
from agentic._secrets.randomness import is_unlike_writing

MARK = "[redacted]"
CUT = "…[cut: "
"""How the mark starts that stands for the cut part of a long value."""

_WORD = regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_SOURCE_FILE = regex(r"\.(?:py|js|ts|go|rs|java|rb|c|h|md|html)$")
_ENGLISH_STEMS = "pass|secret|cred|auth|key|token|cookie|pw|pin|pat|jwt|bearer|cvv|otp|connection|identified"
NAME_STEMS = f"{_ENGLISH_STEMS}|{languages.ASCII_WORDS}"
"""Every built-in name in ASCII has one of these in it."""
_STEM = regex(f"{NAME_STEMS}|{languages.OTHER_WORDS}")
_MAX_NAME = 128
_MAX_CACHED = 20_000


class Secrecy(enum.IntEnum):
    """What a name says of the value under it. Only `NONE` is false."""

    NONE = 0
    KEY = 1
    """The value may be a secret, but is more often an id: masked if it looks random."""
    MAYBE = 2
    """Masked if it looks like a credential."""
    SURE = 3
    """Masked, unless it is a placeholder or a schema."""
    HIDDEN = 4
    """Always masked. Only what looks like a credential in it is followed."""
    MARKED = 5
    """Named by the user: always masked and followed."""


Region = tuple[int, int]
"""The start and the end of a part of a text."""


class Found(NamedTuple):
    """The place of a secret in a text, and the secrecy of the name that gave it away."""

    start: int
    end: int
    secrecy: Secrecy


def table(text: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(text.split())


_SURE_ANYWHERE = table("password passwords passwd passphrase passcode")
_MAYBE_ANYWHERE = table("secret secrets credential credentials")
_SURE_LAST = table("authorization apikeys cvv otp")
# SQL's `IDENTIFIED BY` is among these.
_MAYBE_LAST = table("token auth authentication cookie cookies pwd pw pin pass jwt bearer creds identified")
# These count however they are split or joined: `PGPASSWORD`, `accessKey`. Inside a name, they make it a maybe.
_SURE_ENDINGS = tuple(
    table("password passwd secret apikey accesskey secretkey privatekey accesstoken authtoken apitoken refreshtoken")
)
_MAYBE_ENDINGS = ("csrftoken", "connectionstring")

# Any other word that ends in "pass" is a maybe name: `requirepass`, `storepass`.
_WORDS_IN_PASS = table(
    """bypass compass encompass surpass trespass overpass underpass lowpass highpass bandpass multipass renderpass
    subpass askpass getpass sshpass"""
)

_SERVICES = "db database sql mysql pg postgres redis mongo smtp mail email ftp ssh proxy ldap user admin root login"
_CODE_HOSTS = table("github gh gitlab azure devops")
_KEY_KINDS = """api access private secret signing encryption license master subscription auth ssh admin jwt hmac
    openai anthropic stripe groq gemini mistral cohere sendgrid twilio azure aws"""
# By a name's last word: the words before it that make the name a sure one.
_SURE_AFTER = {
    "key": table(_KEY_KINDS),
    "keys": table(_KEY_KINDS),
    "token": table("oauth bearer"),
    "tokens": table("access refresh auth api oauth bearer"),
    "pass": table(_SERVICES),
    "pwd": table(_SERVICES),
    "pw": table(_SERVICES),
}
# By a name's last word: the words before it that make the name an ordinary one.
_HARMLESS_AFTER = {
    "token": table(
        """max min num eos bos pad unk sep cls mask stop start end first last next prev page pagination continuation
        per special input output prompt completion cancel cancellation unexpected"""
    ),
    "key": table(
        """sort primary foreign unique partition range hash row cache public pub idempotency dedup object file blob s
        issue project ticket group routing index lookup map dict item record start next last message translation"""
    ),
}
# As a last word these make a name describe a secret, not hold one: `password_length`, `secret_name`.
_ABOUT = table(
    """length len count policy rules strength name names id ids arn url uri file path dir field label type kind
    required enabled set valid expiry expires at days prompt env var version manager provider reset ref mode method
    error message hint pattern regex re class mgr callback size endpoint command placeholder vars fd"""
)
# As a last word these mostly tell what became of a secret, and make its name a maybe: `PasswordLastUsed`.
_EVENTS = table("changed updated used created expired status attempts age date time authentication")
# As a last word these only say in what form the secret is, or which of several: `token_value`, `api_key_prod`.
_FORMS = table("value data header string str b base hex pem raw prod production staging dev test live old new")
# A container with one of these as its name's last word is a place for secrets, and holds other things too.
_STORES = table("secret authorization")

# These may hold a secret only as a URL's parameters.
_IN_QUERY = table("key sig signature x-amz-signature x-goog-signature")

_DESCRIPTIVE = table(
    """title description format domain host hostname status state scope scopes region user username email samesite
    image model command date time created updated sha digest commit"""
)

LINKS = table(
    """it s here is was are be to as now with by set using use value values val v default defaults fallback equals
    string str text plain plaintext literal data content cdata new old current the your my our example return input
    enter echo identified bearer basic or and else td dd code span b strong pre div p br ist lautet est es secret"""
)
"""Words that lead from a name to its value."""
OTHER_VALUES = table(
    """id ids uuid guid sha hash hashed digest checksum md fingerprint thumbprint etag commit revision rev version
    request req trace span session job run build ticket order name named called file path ref reference branch
    image pod container arn uid salt nonce rsa integrity cursor number"""
)
"""Words that say that the value after them is no secret."""
OWNERS = table("user username account tenant client customer")
"""More such words, except in "the password for the admin user is x"."""


def words(name: str) -> tuple[str, ...]:
    """Return the words of a name in lower case: `apiKey2` has `api` and `key`."""
    return tuple(word.lower() for word in _WORD.findall(name))


def is_descriptive(key: str) -> bool:
    """Whether this key, inside a secret's container, only describes the secret: its `type`, `domain` or `user`."""
    last = words(key[-_MAX_NAME:])[-1:]
    return bool(last) and (last[0] in _DESCRIPTIVE or last[0] in _ABOUT)


def is_store(name: str) -> bool:
    """Whether a container under this sure name, such as `secret`, only may hold secrets."""
    return not _STORES.isdisjoint(words(name)[-1:])


def _built_in(parts: tuple[str, ...], is_upper: bool) -> Secrecy:
    """Return the secrecy that the built-in rules give to a name with these words."""
    last = parts[-1]
    before = parts[-2] if len(parts) > 1 else ""
    if last in _FORMS and before:
        secrecy = _built_in(parts[:-1], is_upper)
        if secrecy:
            return secrecy
    if last in _ABOUT or before in _HARMLESS_AFTER.get(last, ()):
        return Secrecy.NONE
    joined = [first + second for first, second in zip(("", *parts), parts, strict=False)]
    if not _SURE_ANYWHERE.isdisjoint(parts):
        is_about_one = last in _EVENTS or parts[0] == "has" or (parts[0] == "test" and not is_upper)
        return Secrecy.MAYBE if is_about_one else Secrecy.SURE
    if parts == ("accesskey",):  # mostly HTML's keyboard shortcut
        return Secrecy.MAYBE
    if last in _SURE_LAST or before in _SURE_AFTER.get(last, ()):
        return Secrecy.SURE
    if joined[-1].endswith(_SURE_ENDINGS) or (last == "pass" and before and is_upper):
        return Secrecy.SURE
    if any(pair.endswith(_SURE_ENDINGS) for pair in joined):
        return Secrecy.MAYBE
    if last == "pat" and before and (is_upper or before in _CODE_HOSTS):  # a personal access token
        return Secrecy.MAYBE
    if last in _MAYBE_LAST or not _MAYBE_ANYWHERE.isdisjoint(parts) or joined[-1].endswith(_MAYBE_ENDINGS):
        return Secrecy.MAYBE
    if last.endswith("pass") and last not in _WORDS_IN_PASS:
        return Secrecy.MAYBE
    return Secrecy.KEY if last == "key" and before else Secrecy.NONE


def _is_generated(name: str, parts: tuple[str, ...]) -> bool:
    """Whether a name is really an id that only happens to end as a secret's name does, as `k9XfT2bM3Pw` is."""
    return name.isalnum() and len(parts) >= 4 and len(name) < 4 * len(parts) and is_unlike_writing(name)


class SecretNames(dict[str, Secrecy]):
    """The secret names of one configuration. `names[name]` gives a name's secrecy, and caches the answer."""

    def __init__(
        self, added: Iterable[str] = (), allowed: Iterable[str] = (), builtin: bool = True, hidden: Iterable[str] = ()
    ) -> None:
        self.builtin = builtin
        self._added = tuple(added)
        self._allowed = tuple(allowed)
        self._hidden = tuple(hidden)
        self.has_own = bool(self._added or self._hidden)
        """Whether there are secret names beside the built-in ones."""
        last_words = (word for name in self._added for word in words(name)[-1:])
        self.added_stems = tuple(word.encode() for word in last_words if word.isascii())
        """A word of each name that the user marked, by which to search a text for it."""
        self._exceptions = {words(name) for name in self._allowed}
        self._wider: dict[tuple[tuple[str, ...], tuple[str, ...]], SecretNames] = {}

    def plus(self, added: tuple[str, ...] = (), hidden: tuple[str, ...] = ()) -> SecretNames:
        """Return these names and some more. The result is cached, so that its own cache lasts."""
        if (added, hidden) not in self._wider:
            wider = SecretNames(self._added + added, self._allowed, self.builtin, self._hidden + hidden)
            self._wider[added, hidden] = wider
        return self._wider[added, hidden]

    def in_query(self, name: str) -> Secrecy:
        """Return the secrecy of a URL's parameter of this name."""
        if self[name]:
            return self[name]
        if name.lower() in _IN_QUERY and self.are_rules_for(name):
            return Secrecy.KEY
        return Secrecy.NONE

    def are_rules_for(self, name: str) -> bool:
        """Whether the built-in rules apply to this name."""
        return self.builtin and words(name) not in self._exceptions

    def __missing__(self, name: str) -> Secrecy:
        if len(name) > _MAX_NAME:
            return Secrecy.NONE
        if len(self) >= _MAX_CACHED:
            self.clear()
        secrecy = self[name] = self._judge(name)
        return secrecy

    def _judge(self, name: str) -> Secrecy:
        if not (self.has_own or _STEM.search(name.lower())):
            return Secrecy.NONE
        parts = words(name)
        for listed, secrecy in ((self._added, Secrecy.MARKED), (self._hidden, Secrecy.HIDDEN)):
            if name in listed or any(ending and parts[-len(ending) :] == ending for ending in map(words, listed)):
                return secrecy
        # A sentence or a file's path may mention a password without naming one.
        is_mention = name.count(" ") >= 4 or _SOURCE_FILE.search(name)
        if not parts or is_mention or not self.builtin or parts in self._exceptions:
            return Secrecy.NONE
        secrecy = _built_in(parts, name.isupper())
        if languages.has_password(name) and parts[-1] not in _ABOUT:
            return Secrecy.SURE if languages.ends_in_password(name) else max(secrecy, Secrecy.MAYBE)
        if Secrecy.NONE < secrecy < Secrecy.SURE and _is_generated(name, parts):
            return Secrecy.NONE
        return secrecy
