"""The entry point by which `opentelemetry-instrument` finds agentic."""

from agentic._integrations.instrument import instrument
from agentic._launch.program import start


class Instrumentor:
    """What `opentelemetry-instrument` expects of an instrumentor. Its base class would be a needless dependency."""

    def instrument(self, **options: object) -> None:
        """Trace this process. Our spans go to the global provider, which `opentelemetry-instrument` has set up."""
        start()  # inside `agentic run`, the `sitecustomize` of `opentelemetry-instrument` hides ours
        instrument()
