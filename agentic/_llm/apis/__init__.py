"""The providers' wire formats, a file each. `instrument()` and our own runtimes both read through them."""

from agentic._llm.apis.base import Api

APIS: tuple[Api, ...] = ()
