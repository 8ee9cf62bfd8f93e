"""Where logs come from. Each source is a function from its settings to a `Log`."""

from lightsac.datasets.sources.lookup import resolve

__all__ = ["resolve"]
