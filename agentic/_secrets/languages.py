"""The words for a password in other languages than English, and the few words that show a text to give none."""

import re

from agentic._secrets.patterns import regex

WITHOUT_PASS = "kennwort|contrasena|senha|wachtwoord|losenord|adgangskode|salasana|haslo|heslo"
"""The ASCII words that don't have "pass" in them, as plain words with `|` between them."""
ASCII_WORDS = f"passwort|passord|mot[ _-]?de[ _-]?passe|{WITHOUT_PASS}"
"""A pattern for all the words that are written in ASCII."""
OTHER_WORDS = "contraseña|lösenord|hasło|ş(?:i|İ)\u0307?fre|пароль|密码|密碼|密钥|パスワード|비밀번호"
"""A pattern for the words with other letters. Python's lower case of `İ` is an `i` and a dot."""

_MY = "meine?|meu|minha|mis?|mon|ma|mijn|min|mitt?|minun|mój|moj[ae]|můj|benim"
# How the words start that pick one password of several, as in "my new one".
_NEW = "neu|nov|nuev|nouv|nieuw|ny|uusi|now|yeni|tempor|provis"
_CURRENT = "jetzig|aktu|actu|atual|huidig|obecn"
_OLD = "alt|antig|anterior|viej|ancien|oud|gam|vanh|star|eski"
_FORGOT = "vergess|esquec|olvid|oubli|vergeten|glöm|glem|unoh|zapom|unut|забы|忘|잊"
_OTHER_WORD = rf" (?!{_NEW}|{_CURRENT}|{_OLD})[^\W\d_]{{1,32}}"
_OTHER_POSSESSION = regex(rf"[.!?,] (?:{_MY})(?:{_OTHER_WORD}){{2,4}} #?\Z", re.IGNORECASE)
_IS_FORGOTTEN = regex(_FORGOT, re.IGNORECASE)

# German and others join words with no space. `resenha` is a review, though.
_WORD = f"(?!(?<=[a-z])senha)(?:{ASCII_WORDS}|{OTHER_WORDS})"
_ANYWHERE = regex(_WORD)
_AT_END = regex(rf"{_WORD}[\d\W_]*\Z")
_CAMEL_HUMP = regex("(?<=[a-z])(?=[A-Z])")


def has_password(name: str) -> bool:
    """Whether a name has such a word, as `senha_nova` does."""
    return _ANYWHERE.search(_spaced(name)) is not None


def ends_in_password(name: str) -> bool:
    """Whether a name ends in such a word, as `dbSenha` and `Benutzerkennwort` do."""
    return _AT_END.search(_spaced(name)) is not None


def ends_in_other_possession(text: str) -> bool:
    """Whether a text ends in a clause such as "Meu pedido é", and not such as "Minha nova é" or "Es lautet"."""
    return _OTHER_POSSESSION.search(text) is not None


def says_forgotten(text: str) -> bool:
    """Whether a text speaks of forgetting, as "Olvidé mi contraseña" does."""
    return _IS_FORGOTTEN.search(text) is not None


def _spaced(name: str) -> str:
    """Return a name in lower case, with a space where a capital began a word."""
    return _CAMEL_HUMP.sub(" ", name).lower()
