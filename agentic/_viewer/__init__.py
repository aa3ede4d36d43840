"""Runs in a browser: one page for a file, a notebook and the local server, and that server."""
