"""Sends spans to a collector over OTLP."""
