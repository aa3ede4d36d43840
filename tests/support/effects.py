"""What the tools of a test really did, and a point at which the test's run is killed."""

EFFECTS = []
"""A global, so that it is no part of what a tool is bound to."""


def effect(*what):
    """Note an effect, and return a receipt that no other has."""
    EFFECTS.append(" ".join(map(str, what)))
    return f"receipt {len(EFFECTS)}"


class _Kill:
    """Calling it does nothing, unless the `killed` fixture has armed it."""

    class Killed(BaseException):
        pass

    is_armed = False

    def arm(self, save_state):
        self.is_armed, self._save_state = True, save_state

    def __call__(self):
        if self.is_armed:
            self.is_armed = False
            self._save_state()
            raise self.Killed


kill = _Kill()
