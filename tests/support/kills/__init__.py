"""The parts of the kill test, which `support/killed.py` runs."""
