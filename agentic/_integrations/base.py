"""`Integration`, which describes how we hook into one library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from agentic._integrations.patching import Patch

Purpose = Literal["record", "watch"]
"""Why hooks are installed.

"record" is for `instrument()`, which records model calls.
"watch" is for a replay or a recovery, which must know of each request to a model that is not recorded.
"""


@dataclass(frozen=True, kw_only=True)
class Integration:
    """The hooks into one library. Installing them doesn't import the library: they take effect once the program does.

    For a library that has callbacks of its own, subclass this and override `install` and `uninstall`.
    """

    module: str
    """The name under which the library is imported."""
    tested_versions: tuple[str, ...]
    """The releases, as "major.minor", that the tests run with. Any other release is hooked in the same way."""
    patches: Mapping[Purpose, Sequence[Patch]]

    def install(self, purpose: Purpose) -> None:
        """Install the hooks for one purpose. They stay until each call of this has had its `uninstall`."""
        for patch in self.patches.get(purpose, ()):
            patch.hold()

    def uninstall(self, purpose: Purpose) -> None:
        """Undo one call of `install`."""
        for patch in self.patches.get(purpose, ()):
            patch.release()
