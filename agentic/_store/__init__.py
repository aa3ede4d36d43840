"""Saved runs: their format, and how they are written, read and removed."""
