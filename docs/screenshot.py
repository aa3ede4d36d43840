"""Takes docs/jaeger.png: the demo's trace, stored in Jaeger 2 and drawn by Jaeger's own UI.

A Jaeger built by `make jaeger` has no UI, so the page comes from conda-forge's `jaeger-all-in-one` 1.31
and its API calls go to Jaeger 2. With `make jaeger` running:  python docs/screenshot.py TRACE_ID
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

UI, API = "127.0.0.1:26686", "127.0.0.1:16686"
UNUSED = ["admin.http", "collector.grpc-server", "collector.http-server", "http-server", "query.grpc-server"]
UNUSED += [f"processor.{name}.server" for name in ("jaeger-binary", "jaeger-compact", "zipkin-compact")]
flags = [
    f"--{name}{'-' if name.endswith('.server') else '.'}host-port=127.0.0.1:{26700 + number}"
    for number, name in enumerate(UNUSED)
]
server = subprocess.Popen(["jaeger-all-in-one", f"--query.http-server.host-port={UI}", "--log-level=error", *flags])
try:
    time.sleep(2)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 900})
        page.route(lambda url: "//127.0.0.1" not in url, lambda r: r.abort())  # it asks the web for a font
        page.route("**/api/**", lambda r: r.fulfill(response=r.fetch(url=r.request.url.replace(UI, API))))
        page.goto(f"http://{UI}/trace/{sys.argv[1]}")
        page.locator(".span-name", has_text="chat").last.click()
        page.wait_for_timeout(500)
        page.screenshot(path=Path(__file__).with_name("jaeger.png"))
finally:
    server.terminate()
