"""The content security policy of the pages: they run their own scripts and no other."""

import re

import pytest

from agentic import agentic_function
from support import command
from support.pages import expect

# Trusted Types would refuse the address first, so this makes a policy that passes it.
ADD_SCRIPT_WITH_THE_NONCE = """() => new Promise((resolve) => {
    const script = document.createElement("script");
    script.nonce = document.querySelector("script[type=module]").nonce;
    script.src = trustedTypes.createPolicy("any", { createScriptURL: (url) => url }).createScriptURL("data:,0");
    script.onload = () => resolve("ran");
    script.onerror = () => resolve("refused");
    document.body.append(script);
})"""


def record(value):
    function = agentic_function(lambda value: None, name="job")
    function(value)
    return function.context


def test_a_report_allows_scripts_only_by_a_nonce_that_depends_on_its_run():
    reports = [command("report", record(value).trace_id, "-o", "-").stdout for value in "ab"]
    first, second = (re.search(r"script-src &#39;nonce-([\w+/=]{44})&#39;;", report)[1] for report in reports)
    assert first != second


@pytest.mark.service
@pytest.mark.parametrize("place", ["file", "served list", "served run"])
def test_a_page_that_has_started_runs_no_other_script_even_with_its_nonce(place, request, page, start_ui):
    trace_id = record("a").trace_id
    if place == "file":
        request.getfixturevalue("open_report")()
    else:
        page.goto(start_ui(*([trace_id] if place == "served run" else [])).address)
    expect(page.get_by_role("main")).to_contain_text("job")
    assert page.evaluate(ADD_SCRIPT_WITH_THE_NONCE) == "refused"
    assert "script-src 'none'" in page.complaints.pop()
