"""Ways to work the pages in a browser, and the server behind them."""

import http.client
import json
import os
import subprocess
import sys
from urllib.parse import urlencode, urlsplit

EVIL = "</script><!--<script><img src=x onerror=console.log(1)></title>{{7*7}}\"'&amp;"
PLACES = ["file", "server", "notebook"]


def expect(locator):
    from playwright.sync_api import expect  # `make test` collects these files without Playwright

    expect.set_options(timeout=20_000)
    return expect(locator)


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text).first


def figure(page, label, within="#totals"):
    return page.locator(f"{within} dt:text-is('{label}') + dd")


def names(page):
    """The links of the list's runs."""
    return page.locator("td.run .row-action")


def search(page, text):
    page.get_by_role("searchbox").fill(text)


class Ui:
    """`agentic ui`, in a process of its own."""

    def __init__(self, *args, **env):
        command = [sys.executable, "-m", "agentic", "ui", *map(str, args)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env={**os.environ, **env}, stdout=pipe, stderr=pipe, text=True)
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.communicate()[1]
        self.port, self.token = urlsplit(self.address).port, self.address.rpartition("=")[2]
        self.origin = f"http://127.0.0.1:{self.port}"

    def request(self, path, method="GET", body=None, **headers):
        """The response, with its text. The path goes as it is written."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers={"Authorization": f"Bearer {self.token}", **headers})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def data(self, name, /, **parameters):
        response = self.request(f"/api/{name}?{urlencode(parameters)}")
        assert response.status == 200, response.text
        return json.loads(response.text)

    def names(self, **parameters):
        return [run["name"] for group in self.data("runs", **parameters)["groups"] for run in group["runs"]]

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            assert "Traceback" not in self.process.communicate(timeout=60)[1]
