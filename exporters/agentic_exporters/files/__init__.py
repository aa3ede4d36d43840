"""Saves runs as files, and keeps a journal of those that are still open."""
