"""A profile function for every thread of a process that also has an audit hook."""

import sys
import threading


def profile_every_thread(function):
    """Give the function to this thread and to each later one, for as long as the process lives.

    `sys.setprofile` runs the audit hooks. On Python 3.11, a thread that starts meanwhile dies with a `RuntimeError`
    as it sets its own function. So the threads take turns.
    """
    set_profile = sys.setprofile
    turn = threading.Lock()

    def set_profile_in_turn(profile):
        with turn:
            set_profile(profile)

    sys.setprofile = set_profile_in_turn
    threading.setprofile(function)
    sys.setprofile(function)
