"""Saved runs: their format, and how they are written, read, listed, joined and compared."""
