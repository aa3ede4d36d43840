"""What the older file formats lack. No other module compares a format's number.

An older line decodes into today's `CallRecord` as it is, because each later field has a default. What can't be made
up for is what the older version didn't record. Code that depends on that asks `format_of(record)`.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from agentic._tree.llm_call import LLMCall
from agentic._tree.record import CallRecord


class Format(msgspec.Struct, frozen=True):
    """What the files of one format version have recorded, as named abilities."""

    has_sdk_calls: bool = True
    """Model calls that were made without a `Runtime`, and what a `Runtime` added to a request."""
    has_current_cuts: bool = True
    """Requests in which values are cut and described by today's rules."""
    has_current_masks: bool = True
    """Values masked by today's rules. Format 2 shows some that are masked now, such as the environment's secrets."""
    has_request_digests: bool = True
    """Digests of what is cut or masked in a request. Without them, a request is compared by its text alone."""
    has_media_details: bool = True
    """The digests and the names of the pictures and files in a request."""
    has_media_files: bool = True
    """Descriptions in place of the media in values. Without them, base64 is a text and bytes have only a size."""
    has_input_digests: bool = True
    """Digests of all that a tool or a root was given. Format 2 has others, of a durable tool's arguments alone."""
    has_every_client: bool = True
    """The model calls of any HTTP client. Format 2 has only those of the providers' own SDKs."""
    has_state: bool = True
    """The `state` from which a result or an error is restored. Format 2 has a `form` for results only."""
    has_own_key: bool = True
    """A key for each run that seals its digests. The runs of format 2 in a folder all share one."""
    has_boot_id: bool = True
    """The machine's boot id, by which a reader can tell that it has restarted since."""


CURRENT = Format()
_FORMAT_2 = Format(
    has_current_masks=False,
    has_request_digests=False,
    has_media_details=False,
    has_media_files=False,
    has_input_digests=False,
    has_every_client=False,
    has_state=False,
    has_own_key=False,
    has_boot_id=False,
)
_FORMAT_1 = replace(_FORMAT_2, has_sdk_calls=False, has_current_cuts=False)
_OLDER = {1: _FORMAT_1, 2: _FORMAT_2}


def format_of(record: CallRecord) -> Format:
    """Return the format of the file that a record was loaded from. A live record has the current one."""
    return _OLDER.get(record.format, CURRENT)


def comparable_calls(
    first: list[LLMCall], first_format: Format, second: list[LLMCall], second_format: Format
) -> list[list[LLMCall]]:
    """Return two lists of model calls, each without what the other's format didn't record."""
    lists = [first, second]
    if not (first_format.has_sdk_calls and second_format.has_sdk_calls):
        lists = [[runtime_fields(call) for call in calls if call.source == "runtime"] for calls in lists]
    if first_format.has_media_details != second_format.has_media_details:
        lists = [[without_media_details(call) for call in calls] for calls in lists]
    return lists


def runtime_fields(call: LLMCall, *more: str) -> LLMCall:
    """Return a copy of a model call with only what a `Runtime` was given and gave back, as format 1 has it.

    `more` names other fields to keep.
    """
    names = ["context", "content", "response_format", "reply", *more]
    if call.turn:
        names.append("messages")
    return call.with_snapshots({name: snapshot for name, snapshot in call.snapshots.items() if name in names})


def without_media_details(call: LLMCall) -> LLMCall:
    """Return a copy of a model call without what formats 1 and 2 didn't record of a request's media."""
    older = call.with_snapshots(call.snapshots)
    if "content" in call.snapshots:
        older.content = [_block_without_details(block) for block in call.content]
    if "messages" in call.snapshots:
        older.messages = _without_new_extras(call.messages)
    return older


def _block_without_details(block: dict[str, Any]) -> dict[str, Any]:
    """Return a `Runtime`'s content block without its file's digest or its extra fields."""
    if block.get("type") == "text":
        return block
    added = "sha256" if "path" in block else "extra"
    return {name: value for name, value in block.items() if name != added}


def _without_new_extras(value: Any) -> Any:
    """Return messages without the file names and the URL digests of their media."""
    if isinstance(value, list):
        return [_without_new_extras(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") not in ("media", "uri") or not isinstance(value.get("extra"), dict):
        return {name: _without_new_extras(item) for name, item in value.items()}
    part = dict(value)
    extra = {name: item for name, item in part.pop("extra").items() if name not in ("file_name", "url_sha256")}
    return {**part, "extra": extra} if extra else part
