"""Stored configs name `lightsac.data.sources.NAME.load`. The sources are in `lightsac.datasets.sources`."""

from lightsac.datasets import sources

__path__ = sources.__path__
