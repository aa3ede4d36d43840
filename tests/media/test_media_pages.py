"""Pictures in a report and in `agentic ui`."""

import pytest

import agentic
from agentic import agentic_function
from support.cli import in_process
from support.pages import Ui, expect
from support.pictures import data_url, digest, encoded, png

SHOT = png()


@pytest.fixture
def trace_id():
    @agentic_function
    def look():
        return SHOT

    look()
    agentic.flush()
    return look.context.trace_id


@pytest.fixture
def ui(trace_id):
    server = Ui()
    yield server
    server.stop()


def test_a_report_has_pictures_only_when_asked(trace_id):
    assert encoded(SHOT)[:40] not in in_process("report", "-o", "-").stdout
    assert data_url(SHOT) in in_process("report", "--media", "-o", "-").stdout


def test_the_server_gives_a_picture_by_its_hash_alone(ui, trace_id):
    assert ui.data("picture", id=trace_id, sha256=digest(SHOT)) == {"url": data_url(SHOT)}
    assert ui.data("picture", id=trace_id, sha256=f"../media/{digest(SHOT)}") == {"url": None}


@pytest.mark.service
@pytest.mark.parametrize("place", ["report", "ui"])
def test_a_page_draws_a_calls_picture(browser, ui, trace_id, tmp_path, place):
    page = browser.new_page()
    if place == "report":
        in_process("report", "--media")
        page.goto((tmp_path / "report.html").as_uri())
    else:
        page.goto(f"http://127.0.0.1:{ui.port}/run?id={trace_id}#token={ui.token}")
    expect(page.locator(".pictures img")).to_be_visible()
    expect(page.locator(".pictures img")).to_have_js_property("naturalWidth", 24)
    page.close()
