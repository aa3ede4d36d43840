"""Helpers for saving and sending: error guards, atomic files, fork and exit handling, and background threads."""
