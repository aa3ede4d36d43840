"""The words for a password in other languages than English, and a few that show a value to be no password."""

import re

from agentic._secrets.patterns import regex

WITHOUT_PASS = "kennwort|contrasena|senha|wachtwoord|losenord|adgangskode|salasana|haslo|heslo"
"""The ASCII words that don't have "pass" in them, as plain words with `|` between them."""
ASCII_WORDS = f"passwort|passord|mot[ _-]?de[ _-]?passe|{WITHOUT_PASS}"
"""A pattern for all the words that are written in ASCII."""
OTHER_WORDS = "contraseña|lösenord|hasło|ş(?:i|İ)\u0307?fre|пароль|密码|密碼|密钥|パスワード|비밀번호"
"""A pattern for the words with other letters. Python's lower case of `İ` is an `i` and a dot."""

# How the words for an order, a booking and an invoice start, and for their numbers.
_ORDER_WORDS = (
    "bestell|auftrag|buchung|rechnung|pedido|reserva|réserv|commande|fa[ck]?tur|boeking|ordern|ordren|tilaus|zamów"
    "|objedn|sipari|订单|单号|番号|번호"
)
_ORDER = regex(f"(?<![a-z])(?:{_ORDER_WORDS})", re.IGNORECASE)
_LAST_CLAUSE = regex(r"[.!?,] ([\w ]{1,64}):? #?\Z")
_FORGOT = "vergess|esquec|olvid|oubli|vergeten|glöm|glem|unoh|zapom|unut|забы|忘|잊"
_IS_FORGOTTEN = regex(rf"(?<![a-z_#.-])(?:{_FORGOT})", re.IGNORECASE)  # as a word, and not in a selector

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


def mentions_order(text: str) -> bool:
    """Whether a text speaks of an order, a booking or the like, whose id is no secret."""
    return _ORDER.search(text) is not None


def ends_in_clause_about_order(text: str) -> bool:
    """Whether a text ends in a clause about an order or the like, as "Meu pedido é" is."""
    clause = _LAST_CLAUSE.search(text)
    return clause is not None and mentions_order(clause[1])


def says_forgotten(text: str) -> bool:
    """Whether a text speaks of forgetting, as "Olvidé mi contraseña" does."""
    return _IS_FORGOTTEN.search(text) is not None


def _spaced(name: str) -> str:
    """Return a name in lower case, with a space where a capital began a word."""
    return _CAMEL_HUMP.sub(" ", name).lower()
