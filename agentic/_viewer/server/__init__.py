"""The local server of `agentic ui`. It only reads."""
