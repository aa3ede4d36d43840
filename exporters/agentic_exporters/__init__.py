"""Where finished runs go: to files, and over OTLP to a collector."""

from .processor import RunProcessor

__all__ = ["RunProcessor"]
