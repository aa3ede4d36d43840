"""Where finished runs go: to files, and over OTLP to a collector."""

from agentic_exporters.files.processor import RunProcessor

__all__ = ["RunProcessor"]
