"""A request to a model: what is asked, and what answers it."""
