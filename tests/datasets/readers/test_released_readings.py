"""A stored run resumes only while its log is read as its release read it."""

import json

import pytest

from lightsac.core.migration.reading import migrate_config
from tests.datasets.readers.record_readings import READINGS, located, reading


@pytest.mark.parametrize("case", json.loads(READINGS.read_text()), ids=lambda case: case["log"])
def test_a_log_is_read_as_format_2_read_it(case, request, tmp_path):
    if case["log"].startswith("samples/"):
        request.getfixturevalue("samples")
    stored = {"data": {"_target_": "lightsac.datasets.sources.file.load", **case["settings"]}}
    migrate_config(stored, 2)
    del stored["data"]["_target_"]
    assert reading(located(case["log"], tmp_path), stored["data"]) == case["reading"]
