"""Where `instrument()` and reruns listen: a file for each client that a request to a model may go through."""
