"""A list of flat records that is read at once gives what the walk does member by member."""

import base64
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentic._settings import Settings
from agentic._values import walk
from agentic._values.records import MIN_RECORDS, flat_records

KEY = "q7Xw2Lp9Zr4Tn8Vb"
PICTURE = base64.b64encode(b"\x89PNG" + bytes(600)).decode()
MESSAGE = {"role": "assistant", "content": "Some words. " * 60}
WORDS = [
    *("query", "name", "value", "key", "password", "API key", "pin", "token", "data", "user", "pass", "text"),
    *(KEY, f"api_key={KEY}", f"Bearer {KEY}", "hunter22", "[redacted]", "\ud800", "long " * 300, PICTURE, ""),
]
texts = st.sampled_from(WORDS) | st.text(max_size=6)
members = st.one_of(st.none(), st.booleans(), st.integers(-(1 << 65), 1 << 65), st.floats(), texts, st.just([KEY]))
records = st.dictionaries(texts | st.integers(0, 1), members, max_size=3)
options = st.sampled_from([{}, {"max_value_bytes": 1024}, {"max_value_items": 26}, {"max_value_depth": 2}])


def outcome(value, options):
    snapshotter = Settings(**options).new_snapshotter()
    one = snapshotter.walk()
    json = snapshotter.value(value, walk=one)
    return json, one.size(), one.items, one.is_json, one.has_shared, one.media, snapshotter.redactor.mask_known(KEY)


@given(st.lists(records, max_size=2), st.sampled_from(["rows", "messages", "password"]), options, st.booleans())
@example([{"field": "API key", "text": KEY}], "messages", {}, False)
@example([{"name": "PIN", "value": KEY}], "messages", {}, False)
@example([{"password": KEY}], "messages", {}, False)
@example([{"text": PICTURE}], "messages", {}, False)
@example([{"text": f"api_key={KEY}"}], "messages", {}, True)
def test_flat_records_are_what_the_walk_makes(odd_ones, name, options, has_shared):
    value = {name: [MESSAGE if has_shared else dict(MESSAGE) for _ in range(MIN_RECORDS)] + odd_ones}
    with mock.patch.object(walk, "flat_records", return_value=None):
        walked = outcome(value, options)
    assert outcome(value, options) == walked


@pytest.mark.parametrize("record", [MESSAGE, {"id": 7, "price": 1.5, "url": "https://example.com/7", "note": None}])
def test_common_records_are_read_at_once(record):
    assert flat_records([record] * 20, 1000, lambda key: True).copies == [record] * 20


def test_no_code_of_a_members_metaclass_runs():
    called = []

    class Meta(type):
        def __hash__(cls):
            called.append("hash")
            return 0

    odd = Meta("Odd", (), {})()
    for item in (odd, {"text": odd}, {odd: 1}):
        assert flat_records([MESSAGE, item], 1000, lambda key: True) is None
    assert called == []
