"""Answers the calls of a live run from a saved one: in a test, to try a change, or to go on after a crash.

Start with `index.py`, which finds the saved call that a live call repeats, and with the three policies that decide
what then happens: `replay.py`, `fork.py` and `recovery.py`. The other modules serve those four:

- reading a saved run: `history`, `tool_use`, `identity`;
- comparing calls: `pairing`, `inputs`, `requests`, `comparison`;
- giving an outcome again: `stand_ins`, `playback`, `media`, `restore`, `find_class`, `saved_errors`, `order`,
  `reused_tools`;
- parts of a recovery: `recover`, `new_calls`, `unseen`, `recovery_file`;
- parts of a fork: `fork_options`, `fork_replies`, `stubs`, `forked`;
- the rest: `blocks`, `saved_root`, `stops`, `errors`, `processes`, and `legacy` for older files.
"""
