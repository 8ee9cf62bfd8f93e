import csv
import itertools
import json
from pathlib import Path

import pytest
import yaml


@pytest.fixture
def write_run():
    """Writes a run folder. `config` takes dotted keys, and other keywords go to results.json.

    The returns are logged every 100 steps, unless `logged` gives other steps, beside any other columns that it gives.
    """
    numbers = itertools.count()

    def write(returns=(1.0,), *, algo="sac", seed=0, config=None, logged=None, **results):
        folder = Path("runs") / f"{next(numbers):03}"
        folder.mkdir(parents=True)
        columns = {"step": range(100, 100 * len(returns) + 1, 100), "eval/return_mean": returns} | (logged or {})
        results = {
            "format_version": 1,
            "status": "finished",
            "algo": algo,
            "env": "Hopper-v5",
            "dataset": None,
            "seed": seed,
            "steps": max(columns["step"], default=0),
            "step_unit": "environment steps",
            "return_mean": returns[-1] if returns else None,
            "best_return_mean": max(returns, default=None),
            "normalized_score": None,
            "reference": None,
            "holdout": None,
            "versions": {"mujoco": "3.3"},
        } | results
        if results["reference"] and returns:
            low, high = results["reference"]
            results["normalized_score"] = 100 * (returns[-1] - low) / (high - low)
        nested = {}
        defaults = {"algo._target_": f"lightsac.{algo}", "env.id": results["env"], "net.hidden": [64, 64]}
        for key, value in (defaults | {"seed": seed, "run_dir": str(folder)} | (config or {})).items():
            *parents, name = key.split(".")
            node = nested
            for parent in parents:
                node = node.setdefault(parent, {})
            node[name] = value
        (folder / "config.yaml").write_text(yaml.safe_dump(nested))
        (folder / "results.json").write_text(json.dumps(results))
        with (folder / "metrics.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*columns, "loss/critic"])
            for step, *values in zip(*columns.values(), strict=True):
                writer.writerows([[step - 1, *[""] * len(values), 0.5], [step, *values, ""]])
        return folder

    return write


@pytest.fixture
def dataset():
    def entry(id="d4rl/hopper-medium-v2", source="d4rl", hash="aaaa"):
        return {"id": id, "source": source, "hash": hash, "return_mean": 1422.0}

    return entry


@pytest.fixture
def report():
    from lightsac.report.report import ReportContents

    return lambda *folders, **options: ReportContents([Path(folder) for folder in folders or ["runs"]], **options)


@pytest.fixture
def files(report):
    from lightsac.report.figures import render_charts

    def made(width=3.25, **options):
        contents = report(**options)
        return contents.files(render_charts(contents.charts, width))

    return made


@pytest.fixture
def table(report):
    """The rows of one of the report's tables; none when it is left out."""
    return lambda title, **options: next((t.rows for t in report(**options).tables if t.title == title), [])
