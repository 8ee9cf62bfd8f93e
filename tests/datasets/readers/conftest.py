from pathlib import Path

import pytest

from lightsac.datasets.sources import file


@pytest.fixture
def read():
    """Save text or bytes as a file, and load it."""

    def read(content, name="log.csv", **settings):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return file.load(name, **settings)

    return read
