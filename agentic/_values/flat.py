"""A quick snapshot of the commonest values: a scalar, or a small dict of scalars, with nothing to mask or to cut.

It gives what a `Walk` would. Any value on which one of the walk's rules might act is left to the walk.
"""

import msgspec

from agentic._secrets.heuristics import MIN_CREDENTIAL
from agentic._secrets.names import CUT, MARK
from agentic._values.media import MIN_TEXT
from agentic._values.records import is_plain_scalar
from agentic._values.snapshotter import Snapshotter
from agentic._values.walk import READ_WITH_NEIGHBOURS
from agentic_exporters.support.interruptions import raise_if_interruption

_MAX_MEMBERS = 8
_MAX_KEY = 64
_encode = msgspec.json.Encoder().encode


def flat_snapshot(value: object, snapshotter: Snapshotter) -> str | None:
    """Return the snapshot of a flat value, which is the whole value exactly. Return None if the value needs a walk."""
    if value is None:
        return "null"
    names = snapshotter.names
    strings = []
    if type(value) is dict:
        if len(value) > _MAX_MEMBERS or len(value) > snapshotter.limits.items:
            return None
        value = value.copy()  # in one step, since another thread may be changing it
        for key, item in value.items():
            if type(key) is not str or len(key) > _MAX_KEY or names[key] or key in READ_WITH_NEIGHBOURS:
                return None
            strings.append(key)
            if type(item) is str:
                may_be_named_by_sibling = " " not in item and len(item) >= MIN_CREDENTIAL and len(strings) > 1
                if may_be_named_by_sibling or len(item) >= MIN_TEXT:
                    return None
                strings.append(item)
            elif not is_plain_scalar(item):
                return None
    elif type(value) is str and len(value) < MIN_TEXT:
        strings.append(value)
    elif not is_plain_scalar(value):
        return None

    try:
        encoded = _encode(value)
    except UnicodeEncodeError:
        raise_if_interruption()
        return None
    json = encoded.decode()
    if len(encoded) > snapshotter.limits.size or MARK in json or CUT in json:
        return None
    return json if snapshotter.redactor.are_harmless(strings, names) else None
