"""Text that `print` can write to a stream of any encoding, such as a cp1252 pipe on Windows."""

from agentic_exporters.support.interruptions import raise_if_interruption

_PLAIN = str.maketrans({"✓": "ok", "✗": "FAILED", "⊘": "cancelled", "→": "->", "←": "<-", "…": "...", "·": "-"})


class _Printable(str):
    """Equal to the text. Only `str()` of it, which `print` takes, keeps to the encoding."""

    encoding = "ascii"

    def __str__(self) -> str:
        return self.translate(_PLAIN).encode(self.encoding, "backslashreplace").decode(self.encoding)


def printable(text: str, encoding: object) -> str:
    """The text itself, if the encoding has all its characters or isn't known."""
    try:
        text.encode(str(encoding))
    except UnicodeEncodeError:
        narrow = _Printable(text)
        narrow.encoding = str(encoding)
        return narrow
    except LookupError:
        raise_if_interruption()
    return text
