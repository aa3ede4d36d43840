"""Answers the model calls of a live run from a saved one."""
