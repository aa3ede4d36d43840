"""Takes spans to a collector."""
