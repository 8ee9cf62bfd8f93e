"""Logs in files: one reader per format, and the steps that turn their columns into episodes."""
