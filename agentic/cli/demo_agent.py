"""The demo's agent: it surveys a folder of source code."""

import asyncio
import os
import re
from pathlib import Path
from typing import Any

from agentic import Reply, Runtime, agentic_function

_SOURCE = (".py", ".js", ".ts", ".go", ".rs", ".java", ".c", ".cc", ".cpp", ".h", ".rb", ".sh")
_DEFINITION = re.compile(r"^\s*(?:async def|def|class|func|fn|function) +(\w+)", re.MULTILINE)
_MAX_FILES = 5
_EXCERPT = 600


class Surveyor:
    """Reads a folder with tools, and asks a model where to start."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.folder = folder
        self.runtime = runtime

    @agentic_function(kind="agent")
    async def survey(self, project: str) -> str:
        """Find out what a folder of source code is for, and where to start reading."""
        files = self.largest_files()
        try:
            self.read("OVERVIEW.txt")
        except OSError:
            self.list_folder()
        sizes = await self.measure_all(files)
        richest = sorted(sizes, key=lambda name: -sizes[name])[:2]
        await asyncio.gather(*(self.review(name) for name in richest))
        return await self.conclude()

    @agentic_function(kind="tool")
    def largest_files(self) -> list[str]:
        """List the largest source files."""
        found = []
        for folder, subfolders, names in os.walk(self.folder):
            subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "node_modules"]
            paths = [Path(folder, name) for name in names if name.endswith(_SOURCE)]
            found += [path for path in paths if path.is_file()]
        found.sort(key=lambda path: (-path.stat().st_size, path))
        return [path.relative_to(self.folder).as_posix() for path in found[:_MAX_FILES]]

    @agentic_function(kind="tool")
    def read(self, file: str) -> str:
        """Read the start of a file."""
        if not (self.folder / file).is_file():
            raise FileNotFoundError(f"there is no {file}")
        return self._text(file)[:_EXCERPT]

    @agentic_function(kind="tool")
    def list_folder(self) -> list[str]:
        """List the top of the folder, for want of an overview."""
        return sorted(path.name for path in self.folder.iterdir() if path.name[0] not in "._")[:8]

    @agentic_function(compress=True)
    async def measure_all(self, files: list[str]) -> dict[str, int]:
        """Count the definitions in each file."""
        measures = await asyncio.gather(*(asyncio.to_thread(self.measure, file) for file in files))
        return {file: measure["definitions"] for file, measure in zip(files, measures, strict=True)}

    @agentic_function(kind="tool")
    def measure(self, file: str) -> dict[str, int]:
        """Count a file's lines and definitions."""
        text = self._text(file)
        return {"lines": text.count("\n"), "definitions": len(_DEFINITION.findall(text))}

    @agentic_function(summarize={"siblings": 0})
    async def review(self, file: str) -> str:
        """Say in one sentence what this file is for."""
        return await self.runtime.async_exec(f"{file} starts like this:\n{self.read(file)}")

    @agentic_function(summarize={"branch": ["measure_all"]})
    async def conclude(self) -> str:
        """Say in one sentence where a newcomer should start reading."""
        return await self.runtime.async_exec("Answer from the steps above.", tools=[self.definitions])

    def definitions(self, file: str) -> list[str]:
        """List the first functions and classes of a source file.

        Args:
            file: its path in the folder.
        """
        if not (self.folder / file).resolve().is_relative_to(self.folder):
            raise ValueError(f"{file} is not in the folder")
        return _DEFINITION.findall(self._text(file))[:3]

    def _text(self, file: str) -> str:
        return (self.folder / file).read_text(encoding="utf-8", errors="replace")


async def stand_in(blocks: list[dict[str, Any]], model: str, response_format: object, **more: Any) -> str | Reply:
    """Answer in a model's place, by a script. Like a model, the script sees only the prompt."""
    await asyncio.sleep(0.01)
    context = blocks[0]["text"]
    question = blocks[-1]["text"]
    file, found, excerpt = question.partition(" starts like this:\n")
    if found:
        lines = (line.strip("\"'#/* ") for line in excerpt.splitlines())
        first = next(filter(None, lines), "empty")
        return f"{file}: {first}"
    reviewed = re.findall(r'review\(file="([^"]+)"\)', context)
    if not reviewed:
        return "There is no source code here."
    last = more["messages"][-1]
    if last["role"] != "tool":
        return Reply("", tool_calls=[{"name": "definitions", "arguments": {"file": file}} for file in reviewed])
    places = [
        f"{part['response'][0]} in {file}" if part["response"] and "extra" not in part else file
        for file, part in zip(reviewed, last["parts"], strict=True)
    ]
    return f"Start with {' and then '.join(places)}."
