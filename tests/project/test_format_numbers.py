"""Only `_store/legacy.py` knows what a format's number means. Other code asks `format_of(record)`."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# An attribute that isn't called, as `str.format` is, or a variable that is compared.
READS_THE_NUMBER = re.compile(r"\w\.format\b(?![(\w])|\bformat\s*(?:[<>]=?|[=!]=|(?:not )?in \()\s*(?:\d|[A-Z_]+\b)")
# The reader refuses a number that no release has written.
ALLOWED = {"agentic/_store/legacy.py", "agentic/_store/schema.py"}


@pytest.mark.parametrize(
    "line",
    ["if saved.record.format < 3:", "rule(record.format)", "if format == 1:", "format in (1, 2)", "format<FORMAT"],
)
def test_the_search_finds_a_use_of_the_number(line):
    assert READS_THE_NUMBER.search(line)


def test_no_other_module_reads_a_formats_number():
    sources = [path for folder in ("agentic", "exporters") for path in (ROOT / folder).rglob("*.py")]
    readers = {
        path.relative_to(ROOT).as_posix() for path in sources if READS_THE_NUMBER.search(path.read_text("utf-8"))
    }
    assert readers == ALLOWED
