"""The names by which a stop, `rerun` and `results` refer to the calls of a chain of runs."""

import hashlib
from collections.abc import Collection

from agentic._replay.tool_use import AskedTool


class Labels:
    """A call's label is its path, such as `main/pay_1`.

    Calls may come in another order in each run of a chain, so one path can stand for several. The first keeps the
    path, and a later one has the start of its id after it, as in `main/pay_1@3fa2c1`. A label never changes its call.
    """

    def __init__(self) -> None:
        self._by_id: dict[str, str] = {}
        self._used: set[str] = set()

    def assign(self, call_id: str, path: str) -> str:
        """The label of a call, which gets one now if it has none."""
        if call_id not in self._by_id:
            label = self._by_id[call_id] = self.propose(call_id, path)
            self._used.add(label)
        return self._by_id[call_id]

    def propose(self, call_id: str, path: str) -> str:
        """The label that a call of the live run will have in the next recovery."""
        return f"{path}@{call_id[:6]}" if path in self._used else path

    def assign_unseen(self, asked: AskedTool) -> str:
        """A tool that wasn't traced gets the path that it would have had.

        If a later run may have run it again, that is a call of its own, which the earlier label doesn't name.
        """
        if asked.id in self._by_id:
            path = self._by_id[asked.id].partition("@")[0]
            again = hashlib.blake2s(f"{asked.id} {asked.model_call.start_time}".encode(), digest_size=8).hexdigest()
            self._by_id[asked.id] = self.assign(again, path)
            return self._by_id[asked.id]
        prefix = f"{asked.caller.path}/{asked.call.name}"
        number = 0
        while f"{prefix}_{number}" in self._used:
            number += 1
        return self.assign(asked.id, f"{prefix}_{number}")

    def unknown(self, names: Collection[str]) -> list[str]:
        return [name for name in names if name not in self._used]
