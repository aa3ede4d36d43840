"""Stands in for `agentic run`."""

import json
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import agentic
from agentic.testing import replay

options = json.loads(sys.argv[1])
script = Path(sys.argv[2])
sys.path[0] = str(script.parent)
if options["endpoint"]:
    agentic.configure(endpoint=options["endpoint"])
agentic.instrument()
block = nullcontext()
if options["replay"]:
    block = replay(options["replay"])
if options["recover"]:
    block = agentic.recover(options["recover"], results=options["results"], rerun=options["rerun"])
with block, agentic.step(script.stem):
    runpy.run_path(str(script), run_name="__main__")
