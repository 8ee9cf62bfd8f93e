"""Where logs come from. Each source is a function from its settings to a `Log`."""

from lightsac.datasets.sources.lookup import from_memory, load_log

__all__ = ["from_memory", "load_log"]
