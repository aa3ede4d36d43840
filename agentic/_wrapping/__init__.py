"""Makes a decorated callable behave as the bare one does."""
