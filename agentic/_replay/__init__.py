"""Answers the calls of a live run from a saved one: in a test, or to go on after a crash."""
