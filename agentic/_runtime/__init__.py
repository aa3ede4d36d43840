"""The work behind a `Runtime`: building a request, dispatching it, and the tool loop."""
