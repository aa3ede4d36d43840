"""Where finished runs go: to files, and over OTLP to a collector.

PYTEST_DONT_REWRITE: pytest would warn that `agentic run` has imported a plugin's package before it.
"""

from agentic_exporters.files.processor import RunProcessor

__all__ = ["RunProcessor"]
