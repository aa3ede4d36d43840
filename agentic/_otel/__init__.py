"""The link to OpenTelemetry: the provider, and the content of spans and metrics."""
