"""The local server of `agentic ui`. It writes nothing but a reviewer's scores."""
