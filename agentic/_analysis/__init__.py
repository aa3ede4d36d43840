"""Reads saved runs for the command and the viewer: listing, searching, totals, joining and comparing."""
