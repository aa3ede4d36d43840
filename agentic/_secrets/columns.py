"""Finds the column under a secret name in a table that is text: CSV, Markdown, SQL or a command's output."""

import re
from collections.abc import Iterable, Iterator

from agentic._secrets import heuristics
from agentic._secrets.names import Found, Region, Secrecy, SecretNames
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, LOOK, Work

STEPS_PER_SECRET = JUDGE + 5 * LOOK
"""The work to count for each secret that `Tables.secrets` yields."""
_MAX_HEADER = 1000
_ENOUGH_SECRETS = 8  # below so many, a column's cells need no judging
_LINE = regex(r"((?:[^\n\\\x00]|\\(?!n)){0,8192})(\n|\\n)?")
_AFTER_HEADING = regex(
    r"""[\w ]{0,16}["'`*\]]{0,2}(?:[ ]*(?:[,;|│┃\t\r\n]|\)\s*(?i:VALUES|FROM)|:\w|\\[nrt]|</t[hd])|  | [A-Z])"""
)
_NOT_A_HEADER = regex(r"[={}]|: |[:(]\s*$")
# A number, a time or an id makes a line a row or a log's entry.
_HAS_DATA = regex(r"(?:^|[,;|\t])[ \"]*\d[\d.:-]*[,;|\t T]|\d\d:\d\d|[\da-f]{8}-[\da-f]{4}|^[\da-f]{7,}\b")
_PHRASE = regex(r"[A-Za-z]{1,12}(?: [A-Za-z]{1,12})+")
_HEADING_MARKS = " \r\"'`*[]\\"
_QUOTED = r"""\s*(?:"(?:[^"]|"")*"|'[^']*')"""
# By what separates the cells: the pattern of a cell. The first that a header holds counts.
_CELLS = {
    "</t": regex(r"<t[hd]\b[^<>]*>([^<]*)"),
    "│": regex(r"(?:^|[│┃])([^│┃]*)"),
    "┃": regex(r"(?:^|[│┃])([^│┃]*)"),
    "|": regex(r"(?:^|\|)([^|]*)"),
    "\t": regex(r"(?:^|\t)([^\t]*)"),
    ",": regex(f"(?:^|,)({_QUOTED}|[^,]*)"),
    ";": regex(f"(?:^|;)({_QUOTED}|[^;]*)"),
    ":": regex(r"(?:^|:)([^:]*)"),
    "  ": regex(r"(\S+(?: \S+)*)"),
    "": regex(r"(\S+)"),
}
_END_OF_NAMES = regex(r"[\w\s,\"`]{0,400}\)\s*VALUES\s*", re.IGNORECASE)
_COPY = regex(r"COPY [\w.\"]+ \((.*)\) FROM")
_TUPLE = regex(r"[\s,]*\(((?:'[^'\x00]{0,1024}'|\(\)|[^'()\x00]){1,4096})\)")


def _repeats_heading(cells: list[re.Match[str]], headings: list[str], index: int) -> bool:
    """Whether a line repeats the whole header, or the phrase in this column. A password may be just `password`."""
    same_text = [cell[1].strip(_HEADING_MARKS) == heading for cell, heading in zip(cells, headings, strict=False)]
    return index < len(same_text) and same_text[index] and (" " in headings[index] or all(same_text))


class Tables:
    """The tables of one text. Each is read once, however many secret names its header has."""

    def __init__(self, text: str, names: SecretNames, work: Work) -> None:
        self._text = text
        self._names = names
        self._work = work
        self._read_until = 0
        self._header = (0, 0)  # of the last table that had a row
        self.header_ends: dict[int, int] = {}
        """By the start of a secret name that is a heading: where its header ends."""

    def secrets(self, places: Iterable[Region]) -> Iterator[Found]:
        """Yield the secrets in the columns whose headings are the secret names at these places."""
        for start, end in places:
            self._work.spend(LOOK, start)
            if start >= self._read_until and _AFTER_HEADING.match(self._text, end):
                yield from self._under(start, end)
            if start < self._header[1]:
                self.header_ends[start] = self._header[1]

    def _under(self, start: int, end: int) -> Iterator[Found]:
        """Yield the secrets of the table, if the name at this place is in the header of one."""
        text = self._text
        self._work.spend(7 * LOOK, start)
        earliest = max(start - _MAX_HEADER, 0)
        inserted = _END_OF_NAMES.match(text, end)
        if inserted:
            first = max(text.rfind("(", earliest, start) + 1, earliest)
            header = text[first : text.index(")", end)]
            yield from self._cells(header, ",", self._tuples(inserted.end()), (first, inserted.end()))
            return
        first = earliest
        for line_break in ("\n", "\0", "\\n"):
            found = text.rfind(line_break, first, start)
            if found >= 0:
                first = found + len(line_break)
        line = _LINE.match(text, first, end + _MAX_HEADER)
        assert line is not None
        self._read_until = line.end()
        header = line[1].replace("||", "|")
        copied = _COPY.match(header)
        if copied:
            yield from self._cells(copied[1].replace(",", "\t"), "\t", self._lines(line.end()), line.span())
        elif line[2] and not _NOT_A_HEADER.search(header) and not _HAS_DATA.search(header):
            separator = next(separator for separator in _CELLS if separator in header.strip())
            yield from self._cells(header, separator, self._lines(line.end()), line.span())

    def _lines(self, position: int) -> Iterator[re.Match[str]]:
        """Yield the rows that start here, up to an empty line."""
        for line in _LINE.finditer(self._text, position):
            if not line[1].strip():
                return
            if any(map(str.isalnum, line[1])):  # not a ruled line
                yield line
            else:
                self._work.spend(2 * LOOK, position)
            if not line[2]:
                return

    def _tuples(self, position: int) -> Iterator[re.Match[str]]:
        """Yield the rows of SQL's `VALUES` that start here."""
        row = _TUPLE.match(self._text, position)
        while row:
            yield row
            row = _TUPLE.match(self._text, row.end())

    def _cells(self, header: str, separator: str, rows: Iterator[re.Match[str]], place: Region) -> Iterator[Found]:
        """Yield the secret cells of these rows. `place` is where the header stands."""
        pattern = _CELLS[separator]
        headings = [heading.strip(_HEADING_MARKS) for heading in pattern.findall(header)]
        self._work.spend(4 * JUDGE + len(headings) * 2 * LOOK, place[0])
        secret_columns = {index: self._names[name] for index, name in enumerate(headings) if self._names[name]}
        if not secret_columns or (separator == "," and sum(map(bool, headings)) < 2):
            return
        is_spaced = not separator.strip(" ")
        secrets_above = dict.fromkeys(secret_columns, 0)
        for row in rows:
            cells = list(pattern.finditer(row[1]))
            self._work.spend((3 + len(cells) // 4) * LOOK, row.start())
            if self._read_until <= place[1] and _repeats_heading(cells, headings, min(secret_columns)):
                return  # the line is a log's next entry, or the next table's header
            if is_spaced and len(cells) == len(headings) + 1 and cells[0][1].isdigit():  # a data frame's index
                del cells[0]
            if len(cells) == len(headings):
                self._read_until = row.end()
                if not is_spaced and len(cells) > 1:
                    self._header = place
            elif self._read_until <= place[1] or not separator or len(cells) <= min(secret_columns):
                return  # an uneven row is let pass only once there has been an even one
            for index, secrecy in secret_columns.items():
                value = cells[index][1].strip(" \r\"'`") if index < len(cells) else ""
                if self._is_secret(value, secrecy if separator else Secrecy.KEY, secrets_above[index], row.start()):
                    secrets_above[index] += 1
                    start = row.start(1) + row[1].index(value, cells[index].start(1))
                    yield Found(start, start + len(value), min(secrecy, Secrecy.SURE))

    def _is_secret(self, value: str, secrecy: Secrecy, secrets_above: int, position: int) -> bool:
        if len(value) < heuristics.MIN_CREDENTIAL or heuristics.is_public_id(value):
            return False
        if _PHRASE.fullmatch(value):
            return False
        if secrets_above >= _ENOUGH_SECRETS and secrecy >= Secrecy.SURE and " " not in value and not value.isalpha():
            return True
        self._work.spend(2 * JUDGE if secrecy is Secrecy.KEY else 3 * JUDGE, position)  # a key has fewer tests to pass
        return heuristics.is_secret_in_column(value, secrecy)
