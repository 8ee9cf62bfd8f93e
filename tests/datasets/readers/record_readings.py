"""Writes readings.json: how a release reads each test log. A run resumes only while its log gives the same hash.

PYTHONPATH=RELEASE_CHECKOUT LIGHTSAC_SAMPLES=FOLDER python tests/datasets/readers/record_readings.py
"""

import hashlib
import json
import os
import runpy
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from lightsac.datasets.dataset import Dataset
from lightsac.datasets.sources import file

ROOT = Path(__file__).parents[3]
READINGS = Path(__file__).with_name("readings.json")


def located(name, scratch):
    if name == "tutorial":
        script = str(ROOT / "experiments/building/make_export.py")
        with patch.object(sys, "argv", [script, str(scratch / "export")]):
            runpy.run_path(script, run_name="__main__")
        return scratch / "export"
    if name.startswith("samples/"):
        return Path(os.environ["LIGHTSAC_SAMPLES"], name.removeprefix("samples/"))
    return ROOT / "tests" / name


def reading(path, settings):
    log = file.load(str(path), **settings)
    ends = np.flatnonzero(log.last)
    return {
        "hash": Dataset(log).hash,
        "rows": len(log),
        "episodes": len(ends),
        "ends": hashlib.sha256(json.dumps([ends.tolist(), log.terminated[ends].tolist()]).encode()).hexdigest()[:16],
        "columns": log.columns,
        "names": log.names
        and {role: [entry["name"] for entry in log.names[role]] for role in ("observation", "action")},
    }


if __name__ == "__main__":
    cases = json.loads(READINGS.read_text())
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            case["reading"] = reading(located(case["log"], Path(folder)), case["settings"])
    READINGS.write_text("[\n" + ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases) + "\n]\n")
