"""From the command line's words, and Python's values, to a run's config. Hydra goes no deeper than this."""
