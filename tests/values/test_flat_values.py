"""The quick snapshot of flat values gives what the walk does, or leaves the value to the walk."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import agentic_function
from agentic._settings import Settings
from agentic._values.flat import flat_snapshot

KEY = "q7Xw2Lp9Zr4Tn8Vb"
WORDS = [
    *("query", "name", "value", "key", "password", "API key", "pin", "token", "data", "user", "pass", "Authorization"),
    *(KEY, f"api_key={KEY}", f"Bearer {KEY}", "hunter22", "two words", "[redacted]", "\ud800", "long " * 60, ""),
]
texts = st.sampled_from(WORDS) | st.text(max_size=6)
scalars = st.one_of(st.none(), st.booleans(), st.integers(-(1 << 65), 1 << 65), st.floats(), texts)
options = st.sampled_from([{}, {"max_value_bytes": 256}, {"max_value_items": 2}, {"redact_patterns": ["^two"]}])


@given(st.lists(scalars | st.dictionaries(texts, scalars, max_size=4), max_size=6), options)
def test_a_flat_snapshot_is_what_the_walk_makes(values, options):
    quick = Settings(**options).new_snapshotter()
    walked = Settings(**options).new_snapshotter()
    for value in values * 2:
        flat = flat_snapshot(value, quick)
        assert (flat or quick.value(value)) == walked.value(value)
        assert quick.redactor.version == walked.redactor.version
        if flat is not None and type(value) is dict:
            assert flat == walked.arguments(value)


@pytest.mark.parametrize("value", [None, 3, 0.5, "two words", {}, {"query": "two words", "limit": 3, "all": True}])
def test_common_values_need_no_walk(value):
    assert flat_snapshot(value, Settings().new_snapshotter()) is not None


@pytest.mark.parametrize("learn", ["from an argument", "from the environment"])
def test_a_text_that_was_harmless_is_masked_once_it_is_known_as_a_secret(learn, monkeypatch):
    agentic.configure(save="never")
    echo = agentic_function(lambda text: text)

    @agentic_function
    def main():
        echo(KEY)
        if learn == "from an argument":
            agentic_function(lambda password: None)(KEY)
        else:
            monkeypatch.setenv("SERVICE_API_KEY", KEY)
        echo(KEY)

    main()
    last = main.context.children[-1].record
    assert (last.params.json(), last.output.json()) == ('{"text":"[redacted]"}', '"[redacted]"')
