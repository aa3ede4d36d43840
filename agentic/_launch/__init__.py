"""What `agentic run` does inside the program that it traces.

`boot/sitecustomize.py` starts a `Program` (`program.py`) in each process, which reads the command's flags from `plan`.

- the roots around the program's calls: `process_root` and `requests`;
- what the flags ask for: `reruns`, `flags` for a rerun's messages, and `max_cost`;
- the end of a process: `ending`, and `tally` for the closing message;
- `instrumentor` is the entry point for `opentelemetry-instrument`.
"""
