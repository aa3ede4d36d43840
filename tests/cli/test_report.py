from pathlib import Path

from support import command, saved


def test_report_never_overwrites_a_run(record, logs):
    record(1)
    command("report", "-o", *saved(logs), code=2)
    command("report", "-o", "new/page.html")
    assert Path("new/page.html").read_text(encoding="utf-8").strip() == command("report", "-o", "-").stdout.strip()
