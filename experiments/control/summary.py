"""The tables of README.md, from the stored results."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from tabulate import tabulate

HERE = Path(__file__).parent
DMSD_SCALE = (30.60, 849.51)  # the returns that NeoRL-2 scores 0 and 100
REAL = 0.01  # a gain counts as real from this share of the logged controller's value
SYSID = ("Plant", "Gain", "Gain of tuning", "Steps past a limit", "Too fast", "CPU seconds")
SELECT = (
    "Worse, called better",
    "Real gains, called better",
    "Intervals given",
    "Of those, hold the true gain",
    "Pairs decided wrongly",
)


def stored(folder: Path, part: str) -> dict[str, list[dict[str, Any]]]:
    found = defaultdict(list)
    for file in sorted(folder.glob(f"*-{part}.json")):
        found[file.name.split("-")[0]].append(json.loads(file.read_text()))
    return found


def sysid_row(plant: str, runs: list[dict[str, Any]]) -> list[str]:
    true = json.loads((HERE / "references" / f"{plant}.json").read_text())["true"]
    quiet = true["quiet"]["reward"]

    def gain(run: dict[str, Any]) -> str:
        if "refused" in run:
            return "refused"
        text = f"{(run['reward'] - quiet) / abs(quiet):+.1%}"
        if plant == "dmsd":
            text += f" (score {100 * (100 * run['reward'] - DMSD_SCALE[0]) / (DMSD_SCALE[1] - DMSD_SCALE[0]):.1f})"
        return text

    limits, rates, seconds = (max(run.get(key, 0) for run in runs) for key in ("limits", "rates", "seconds"))
    return [plant, ", ".join(map(gain, runs)), gain(true["tuned"]), f"{limits:.3%}", f"{rates:.0%}", f"{seconds:.0f}"]


def hits(found: dict[str, Any]) -> list[list[bool]]:
    """For each column of SELECT, whether each case that it counts is a hit."""
    logged, policies = found["true"]["logged"]["value"], found["policies"]
    gain = {name: true["value"] - logged for name, true in found["true"].items()}
    given = [x for x in policies if x["gain"]["low"] is not None]
    return [
        [x["verdict"] == "better" for x in policies if gain[x["run"]] < 0],
        [x["verdict"] == "better" for x in policies if gain[x["run"]] > REAL * abs(logged)],
        [x in given for x in policies],
        [x["gain"]["low"] <= gain[x["run"]] <= x["gain"]["high"] for x in given],
        [(verdict == "better") != (gain[a] > gain[b]) for a, b, verdict in found["pairs"] if verdict != "cannot tell"],
    ]


def rank_correlation(found: dict[str, Any]) -> float:
    """Of the table's order, over all its policies, with or without an interval."""
    true = [found["true"][x["run"]]["value"] for x in found["policies"]]
    return spearmanr(true, -np.arange(len(true))).statistic


def select_row(plant: str, logs: list[dict[str, Any]]) -> list[str]:
    columns = [[hit for log in column for hit in log] for column in zip(*map(hits, logs), strict=True)]
    ranks = [rank_correlation(found) for found in logs]
    shown = f"{np.mean(ranks):.2f}" if plant == "all" else ", ".join(f"{rank:.2f}" for rank in ranks)
    methods = ", ".join(sorted({found["method"] for found in logs}))
    return [plant, methods, shown, *(f"{sum(column)} of {len(column)}" for column in columns)]


def show(folder: Path) -> None:
    rows = [sysid_row(*item) for item in stored(folder, "sysid").items()]
    print(tabulate(rows, SYSID, "github", disable_numparse=True), end="\n\n")
    if logs := stored(folder, "select"):
        logs["all"] = [found for own in logs.values() for found in own]
        rows = [select_row(*item) for item in logs.items()]
        print(tabulate(rows, ["Plant", "Method", "Rank correlation", *SELECT], "github", disable_numparse=True))


if __name__ == "__main__":
    show(Path(sys.argv[1]) if sys.argv[1:] else HERE / "results")
