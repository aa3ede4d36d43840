"""Where `instrument()` listens: a file for each HTTP client that the SDKs send through."""
