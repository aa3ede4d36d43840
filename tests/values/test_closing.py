import weakref

import pytest

from agentic import agentic_function


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("fn", "options"),
    [
        (lambda credentials: None, {}),
        (lambda value: value, {"redact": ["value", "return"]}),
        (lambda value: value, {"capture": False}),
    ],
)
def test_a_file_that_is_masked_closes_as_it_would_untraced(fn, options):
    traced, file = agentic_function(fn, **options), open("file", "w")  # noqa: SIM115
    reference = weakref.ref(file)
    traced(file)
    del file
    assert traced.context.status == "success"
    assert reference() is None
