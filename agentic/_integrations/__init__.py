"""Hooks into the libraries through which a program may call a model, a file for each library.

`registry` lists the integrations, `base` says what an integration is, and `instrument` switches them on and off.
"""
