"""The link to OpenTelemetry: the provider, and what spans and metrics say."""
