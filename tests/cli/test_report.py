from pathlib import Path

from support import saved
from support.cli import in_process


def test_report_never_overwrites_a_run(record, logs):
    record(1)
    in_process("report", "-o", *saved(logs), code=2)
    in_process("report", "-o", "new/page.html")
    assert Path("new/page.html").read_text(encoding="utf-8").strip() == in_process("report", "-o", "-").stdout.strip()
