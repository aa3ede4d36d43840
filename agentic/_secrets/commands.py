"""Finds secrets in commands, where no sign ties a name to its value: `--password x`, `mysql -px`, `ENV API_KEY x`."""

import re
from collections.abc import Iterator, Sequence

from agentic._secrets import heuristics
from agentic._secrets.names import Found, Secrecy, SecretNames
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, LOOK, Work, steps_to_read

# By short option: the programs for which it gives a password, and what comes between the option and the password.
_SHORT_OPTIONS = {
    "-p": ((r"mysql\w{0,8}|mariadb[\w-]{0,8}", ""), (r"sshpass|docker login|podman login|mongo\w{0,8}", " ")),
    "-a": ((r"redis-cli", " "),),
    "-u": ((r"curl", r""" ?["']?[^\s:"'\x00]{0,64}:"""),),
}
_MAX_COMMAND = 200
_MAX_ARGUMENTS = 200
_VALUE = r"""(?:(?P<quote>\\?["'])(?P<quoted>[^"'\n\x00]{1,256}?)(?P=quote)|(?P<bare>[^\s"'`\\\x00-][^\s"'`\\\x00]*))"""
_OPTION = regex(r"-(?:-(?<![\w-]--)(?P<name>[a-z][a-z_-]{2,39})(?P<gap> |\\?[\"'], ?)|(?<= -)[pau])")
_DOCKER_VARIABLE = regex(r"V(?<=ENV)(?<![A-Za-mo-z\d_]ENV) +(?P<name>\w{3,64}) +", re.ASCII)
_COMMAND_END = regex(r"[|;&\x00]|(?<!\\)\n")

CLUE = "--[a-z]| -[pau]|ENV "
"""See `sieve.py`."""


def find(text: str, names: SecretNames, work: Work) -> list[Found]:
    """Return the secrets that commands in this text are given."""
    found = work.collect(_after_options(text, names, work)) if _OPTION.search(text) else []
    if "V" in text:
        found += work.collect(_after_docker_variables(text, names, work))
    return found


def _after_docker_variables(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    for variable in _DOCKER_VARIABLE.finditer(text):
        work.spend(JUDGE, variable.start())
        yield from _value(text, variable.end(), "", names[variable["name"]], variable["name"])


def _after_options(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    previous_end = 0
    for option in _OPTION.finditer(text):
        work.spend(LOOK, option.start())
        if option.start() < previous_end or (option["name"] and not names[option["name"]]):
            continue
        work.spend(3 * JUDGE + steps_to_read(text, option.end()), option.start())
        found = _after_long(option, names) if option["name"] else _after_short(option, names)
        for secret in found:
            previous_end = secret.end
            yield secret


def _after_long(option: re.Match[str], names: SecretNames) -> list[Found]:
    """Return the secret that a long option such as `--password` is given, if any."""
    text = option.string
    name = option["name"]
    secrecy = _of_option(name, names)
    found = _value(text, option.end(), "", secrecy, name)
    if found and option["gap"] != " " and text[option.end()] not in "\\\"'":
        return []  # a variable, in a list of arguments
    value = text[found[0].start : found[0].end].rstrip("]),") if found else ""
    if value and secrecy is Secrecy.SURE and heuristics.is_plain_word(value):
        # Help and prose put words there too: "--password PASSWORD", "the --password option".
        is_quoted = text[found[0].start - 1] in "\"'"
        among_options = " -" in _command_before(option).rstrip() or text.startswith(" -", found[0].end)
        if value.isupper() or not (is_quoted or value.isdigit() or (among_options and len(value) >= 8)):
            return []
    return found


def _after_short(option: re.Match[str], names: SecretNames) -> list[Found]:
    """Return the password that a short option such as `-p` is given, if its program reads one there."""
    if names.builtin:
        for programs, gap in _SHORT_OPTIONS[option[0]]:
            if re.search(rf"\b(?:{programs}) ", _command_before(option)):
                return _value(option.string, option.end(), gap, Secrecy.SURE, "password")
    return []


def _command_before(option: re.Match[str]) -> str:
    return _COMMAND_END.split(option.string[max(option.start() - _MAX_COMMAND, 0) : option.start()])[-1]


def _of_option(name: str, names: SecretNames) -> Secrecy:
    """Return the secrecy of an option's value. `--no-password` and `--password-stdin` take no value."""
    is_switch = name.startswith(("no-", "ask-")) or name.endswith("-stdin")
    return Secrecy.NONE if is_switch else names[name]


def _value(text: str, start: int, gap: str, secrecy: Secrecy, name: str) -> list[Found]:
    """Return the value at this place, if it is a secret."""
    if not secrecy:
        return []
    pattern = re.compile(gap + _VALUE)
    match = pattern.match(text, start, start + 2 * heuristics.JUDGED)
    if not match:
        return []
    group = "quoted" if match["quoted"] else "bare"
    value = match[group]
    is_other = value.startswith(("-", "${", "$(", "{{", "[")) or heuristics.is_own_name(value.rstrip("]),."), name)
    if is_other or heuristics.is_script_variable(value) or not heuristics.is_secret(value, min(secrecy, Secrecy.SURE)):
        return []
    return [Found(*(pattern.match(text, start) or match).span(group), secrecy)]


def in_list(arguments: Sequence[object], names: SecretNames) -> Iterator[tuple[int, int, Secrecy]]:
    """Yield each secret of a command that is a list: its item's index, its start in that item, and its secrecy."""
    if len(arguments) > _MAX_ARGUMENTS:
        return
    for index, option in enumerate(arguments):
        if type(option) is not str:
            continue
        if option.startswith("--"):
            value = arguments[index + 1] if index + 1 < len(arguments) else None
            secrecy = Secrecy.NONE if "=" in option else _of_option(option[2:], names)
            if type(value) is str and not value.startswith("-") and heuristics.is_secret(value, secrecy):
                yield index + 1, 0, secrecy
        elif option[:2] in _SHORT_OPTIONS:
            yield from _short_in_list(arguments, index, names)


def _short_in_list(arguments: Sequence[object], index: int, names: SecretNames) -> Iterator[tuple[int, int, Secrecy]]:
    """Yield a short option's secret. Its meaning depends on the program, so the list is read as a shell's line."""
    parts = [item[: heuristics.JUDGED] if type(item) is str else "" for item in arguments[: index + 2]]
    start = sum(len(part) + 1 for part in parts[:index])
    option = _OPTION.match(" ".join(parts), start)
    if option:
        next_start = start + len(parts[index]) + 1
        for found in _after_short(option, names):
            if found.start < next_start:
                yield index, found.start - start, found.secrecy
            else:
                yield index + 1, found.start - next_start, found.secrecy
