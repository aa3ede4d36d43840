"""Which frameworks' agents and tools become nodes. A replay or a recovery keeps to those that its saved run had."""

from agentic._settings import configuration
from agentic._tracing.active_scopes import ActiveScopes


class SavedFrameworks:
    """The names of the frameworks that were traced in the saved run of one replay or recovery."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names


reruns: ActiveScopes[SavedFrameworks] = ActiveScopes()


def traced() -> frozenset[str]:
    """Return the names of the frameworks that are traced for the running code."""
    names = configuration.frameworks
    if reruns.open:
        for saved in reruns.candidates():
            names &= saved.names
    return names
