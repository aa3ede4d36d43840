"""Parses recorded Markdown for a page. The result is a tree of plain data, and never HTML.

`scripts/run/markdown.js` makes elements of that tree, and has the list of those that it will make.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import unquote

from agentic._render.entries import HEADER
from agentic._tree.llm_call import parts_of
from agentic._tree.messages import text_of
from agentic._values import Snapshot, decode

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

Block: TypeAlias = "str | tuple[str, str, list[Block]]"
"""A text, or an element: its tag, its one attribute, such as a link's address, and its children."""

MAX_TEXT = 100_000
"""A text with more characters is shown raw."""
_MAX_SCANNED = 64 << 20  # characters of JSON in which texts are looked for
_MAX_NESTING = 20
_ITEM_SIZE = 16  # what an item that was scanned before counts as
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_WORDLIKE_MARKUP = re.compile(r"&#?\w{1,32};|\b\d{1,9}[.)](?=\s)")  # an entity, or the number of a list's item
_MARKUP = re.compile(
    r"""
    ^\ {0,3}(?: \#{2,6}\ | [-*+]\ | \d{1,3}[.)]\ | >\ | ``` | \|?\ ?:?-{3,}:?\ ?\| )  # the start of a block
    | \A\#\ | \n\n\#\ .*\n\n                    # a title, and not a comment in code
    | \*\*[^\s*][^*\n]{0,300}\*\*               # bold
    | (?<!\S)\*\w[^*\n]{0,300}(?<!\s)\*(?!\w)   # italics
    | `[^`\n]{1,300}`                           # code
    | \]\(https?://                             # a link
    """,
    re.MULTILINE | re.VERBOSE,
)


def parse(text: str) -> list[Block] | None:
    """Return a text's blocks, or None if it is to be shown raw: it has no markup, is too long, or would lose words."""
    if len(text) > MAX_TEXT or not _MARKUP.search(text):
        return None
    if text.startswith(HEADER):
        return None  # the text of `summarize()`, whose dashes and indents are a tree
    tokens = _parser().parse(text)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return None  # the parser has left the deepest text out
    blocks = _blocks(tokens)
    # Markdown drops a link's title and a row's surplus cells. The model did read those.
    written = Counter(_WORD.findall(_WORDLIKE_MARKUP.sub(" ", text)))
    return blocks if written <= Counter(_words_in(blocks)) else None


def _words_in(blocks: list[Block]) -> Iterator[str]:
    """Yield the words that some blocks show. A link's address is shown as it is, and counts decoded too."""
    for block in blocks:
        if isinstance(block, str):
            yield from _WORD.findall(block)
        else:
            _, attribute, children = block
            yield from _WORD.findall(f"{attribute} {unquote(attribute)}")
            yield from _words_in(children)


class MarkdownTexts:
    """Collects the values that a page may show as Markdown, for a page that has no server to ask."""

    def __init__(self) -> None:
        self.outputs: list[Snapshot] = []
        """The results of calls."""
        self.replies: list[Snapshot] = []
        self.requests: list[Snapshot] = []

    def parsed(self, max_chars: int) -> list[tuple[str, list[Block]]]:
        """Return each text that has markup with its blocks, up to `max_chars` of text. Replies come first."""
        results = (output for output in self.outputs if output.preview().startswith('"'))
        found: dict[str, list[Block]] = {}
        for snapshots in (self.replies, results, self.requests):
            for text in _texts_in(snapshots):
                if text in found or len(text) > max_chars:
                    continue
                blocks = parse(text)
                if blocks:
                    found[text] = blocks
                    max_chars -= len(text)
        return list(found.items())


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return _LINK.match(url) is not None

    parser = Parser("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    # The definition of a reference isn't shown, so it could hide words that the model did read.
    return parser.enable(["table", "strikethrough"]).disable(["image", "reference"])


def _blocks(tokens: "list[Token]") -> list[Block]:
    """Turn the parser's flat list of tokens into a tree."""
    top: list[Block] = []
    open_lists = [top]
    for token in tokens:
        children = open_lists[-1]
        if token.hidden:  # the paragraph in an item of a tight list
            continue
        if token.nesting > 0 and len(open_lists) <= _MAX_NESTING:
            inner: list[Block] = []
            children.append((token.tag, _attribute(token), inner))
            open_lists.append(inner)
        elif token.nesting > 0:
            open_lists.append(children)
        elif token.nesting < 0:
            open_lists.pop()
        else:
            children += _leaves(token)
    return top


def _attribute(token: "Token") -> str:
    """Return a link's address, a list's first number or a cell's alignment."""
    value = token.attrs.get("href") or token.attrs.get("start") or token.attrs.get("style") or ""
    return str(value).removeprefix("text-align:")


def _leaves(token: "Token") -> list[Block]:
    """Return the blocks of a token that opens and closes nothing."""
    match token.type:
        case "inline":
            return _blocks(token.children or [])
        case "fence" | "code_block":
            return [("pre", token.info.strip(), [token.content.removesuffix("\n")])]
        case "code_inline":
            return [("code", "", [token.content])]
        case "softbreak" | "hardbreak":
            return [("br", "", [])]
        case "hr":
            return [("hr", "", [])]
        case _:
            return [token.content] if token.content else []


def _texts_in(snapshots: Iterable[Snapshot]) -> Iterator[str]:
    """Yield the texts of snapshots that are texts, or lists of messages or of parts. A repeated item is read once."""
    seen: set[str] = set()
    scanned = 0
    for snapshot in snapshots:
        for json in snapshot.fragments():
            scanned += _ITEM_SIZE if json in seen else len(json)
            if scanned > _MAX_SCANNED:
                return
            if json not in seen:
                seen.add(json)
                yield from _texts_of(decode(json))


def _texts_of(value: object) -> Iterator[str]:
    """Yield the texts of a text, a part, a message, or a list of those."""
    items = value if isinstance(value, list) else [value]
    for item in items:
        is_message = isinstance(item, dict) and "parts" in item
        is_reply = isinstance(item, dict) and is_message and item.get("role") == "assistant"
        parts = parts_of(item if is_message else [item])
        for is_text, group in groupby(parts, key=lambda part: part.get("type") == "text"):
            neighbours = list(group)
            if is_text and is_reply:
                yield text_of(neighbours)  # a provider cuts a reply at each citation, and the page joins the pieces
                continue
            texts = (part.get("content") or part.get("text") for part in neighbours)
            yield from (text for text in texts if isinstance(text, str))
