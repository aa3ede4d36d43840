"""The table of the integrations for frameworks."""

from agentic._integrations.frameworks.base import Framework

FRAMEWORKS: tuple[Framework, ...] = ()
