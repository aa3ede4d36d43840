"""Renders a tree as text, for a model or for a person. Nothing here does input or output."""
