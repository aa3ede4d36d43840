"""Counts a background response's tokens once. Each fetch of a finished response reports them again."""

import threading
from collections import OrderedDict

from agentic._tree.messages import Answer
from agentic._tree.usage import Usage

_MAX_REMEMBERED = 10_000
_PENDING = ("queued", "in_progress")
_counted_by: OrderedDict[tuple[str, str], object] = OrderedDict()  # oldest first
_lock = threading.RLock()


def count_once(answer: Answer, request: object, scope: str) -> None:
    """Zero the usage of a response that isn't finished, or that another request of this process has counted.

    `request` identifies the request that got the answer. Requests in different scopes don't affect each other.
    """
    if answer.finish_reason in _PENDING:
        is_counted_here = False
    elif answer.id and answer.usage and answer.usage.total_tokens:
        is_counted_here = _first_to_count((scope, answer.id), request) is request
    else:
        return
    if not is_counted_here:
        answer.usage = Usage()
        answer.billing = {}


def _first_to_count(key: tuple[str, str], request: object) -> object:
    with _lock:
        first = _counted_by.setdefault(key, request)
        if len(_counted_by) > _MAX_REMEMBERED:
            _counted_by.popitem(last=False)
        return first
