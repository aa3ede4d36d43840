from pathlib import Path

import pytest

import agentic
from support import command
from support.cli import in_process
from support.pages import Ui


@pytest.fixture
def page(browser):
    """A tab. Afterwards it is checked that no script failed, and that it asked only a file or the local server."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    tab = context.new_page()
    tab.requests, tab.complaints = [], []
    tab.on("request", lambda request: tab.requests.append(request))
    tab.on("console", lambda message: "Failed to load resource" in message.text or tab.complaints.append(message.text))
    tab.on("pageerror", lambda error: tab.complaints.append(error.stack))
    yield tab
    context.close()
    assert tab.complaints == []
    assert [each.url for each in tab.requests if not each.url.startswith(("file:", "http://127.0.0.1:"))] == []


@pytest.fixture
def show(page, start_ui):
    """A function that opens a run's page in a place. It returns the tab, or the notebook's frame."""

    def show_(root, place="file"):
        agentic.flush()
        if place == "notebook":
            page.set_content(root._repr_html_())
            return page.frames[1]
        if place == "server":
            page.goto(start_ui(root.trace_id).address)
        else:
            in_process("report", root.trace_id, "--media")
            page.goto(Path("report.html").resolve().as_uri())
        return page

    return show_


@pytest.fixture
def open_report(page):
    """Opens a run's report, and checks afterwards that it asked for nothing."""

    def open_(*run):
        command("report", *run)
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield open_
    assert {request.url.partition("#")[0] for request in page.requests} == {Path("report.html").resolve().as_uri()}


@pytest.fixture
def start_ui(logs, monkeypatch, tmp_path_factory):
    """Starts a server. Its secret is kept in a folder of the test's, and not in the user's own."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    started = []

    def start(*args, has_folder=True, **env):
        if has_folder:
            logs.mkdir(parents=True, exist_ok=True)
        started.append(Ui(*args, *([] if "BROWSER" in env else ["--no-browser"]), **env))
        return started[-1]

    yield start
    for ui in started:
        ui.stop()
