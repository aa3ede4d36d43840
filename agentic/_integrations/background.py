"""Counts a background response's tokens once. Each fetch of a finished response reports them again."""

from collections import OrderedDict

from agentic._tree.llm_call import PENDING_REASONS
from agentic._tree.messages import Answer
from agentic._tree.usage import Usage
from agentic_exporters.support.locks import new_lock

_MAX_REMEMBERED = 10_000
_counted_by: OrderedDict[str, object] = OrderedDict()  # by a response's id, oldest first
_lock = new_lock()


def count_once(answer: Answer, request: object, is_fetch: bool) -> None:
    """Zero the usage of a response that isn't finished, or that another request of this process has counted.

    `request` identifies the request that got the answer, which either started the response or fetches it.
    """
    if not answer.id:
        return
    is_pending = answer.finish_reason in PENDING_REASONS
    has_tokens = answer.usage is not None and answer.usage.total_tokens > 0
    with _lock:
        if not is_fetch:  # the response is new, even if a test's server gives each the same id
            _counted_by.pop(answer.id, None)
        if has_tokens and not is_pending:
            _counted_by.setdefault(answer.id, request)
        is_counted_elsewhere = _counted_by.get(answer.id, request) is not request
        if len(_counted_by) > _MAX_REMEMBERED:
            _counted_by.popitem(last=False)
    if has_tokens and (is_pending or is_counted_elsewhere):
        answer.usage = Usage()
        answer.billing = {}
