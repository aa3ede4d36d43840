"""Drives a live run: calls, model calls, sessions, and what other instrumentation reports."""
