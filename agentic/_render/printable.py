"""Makes text safe to `print` to a stream of any encoding, such as a cp1252 pipe on Windows."""

from agentic_exporters.support.interruptions import raise_if_interruption

_PLAIN = str.maketrans({"✓": "ok", "✗": "FAILED", "⊘": "cancelled", "→": "->", "←": "<-", "…": "...", "·": "-"})


class _Printable(str):
    """A string whose `str()`, which `print` calls, replaces the characters that `encoding` lacks."""

    encoding = "ascii"

    def __str__(self) -> str:
        return self.translate(_PLAIN).encode(self.encoding, "backslashreplace").decode(self.encoding)


def printable(text: str, encoding: object) -> str:
    """Return a string that equals the text and can be printed in this encoding. An unknown encoding is ignored."""
    try:
        text.encode(str(encoding))
    except UnicodeEncodeError:
        narrow = _Printable(text)
        narrow.encoding = str(encoding)
        return narrow
    except LookupError:
        raise_if_interruption()
    return text
