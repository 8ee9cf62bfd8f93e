"""Runs `select`'s comparison on the simulated plants, and prints the tables of docs/selection.md."""

import argparse
import json
from pathlib import Path
from typing import Any

import cases
import numpy as np
from plants import PLANTS
from scipy.stats import spearmanr

from lightsac.datasets.dataset import Dataset
from lightsac.selection import output
from lightsac.selection.comparison import compare
from lightsac.selection.inputs import LogSample

RESULTS = Path(__file__).with_name("results")
WIDTHS = ("narrow", "wide")
SEEDS = (0, 1, 2)  # the method was developed on seeds 0 and 1 of the building and the warehouse
COLUMNS = (
    "Worse, called better",
    "Better, called better",
    "Better, called worse",
    "Pairs decided",
    "Of those, wrong",
    "Intervals that hold the true gain",
)


def result(plant: str, width: str, seed: int, cache: Path) -> dict[str, Any]:
    """`select`'s JSON and the true returns. A stored result is kept: delete it to measure again."""
    file = RESULTS / f"{plant}-{width}-{seed}.json"
    if not file.exists():
        case = cases.load(plant, width, seed, cache)
        sample = LogSample(Dataset(case.log))
        actions = {name: sample.actions_of(act) for name, act in case.policies.items()}
        found = output.plain(compare(sample.transitions, actions, cases.GAMMA))
        RESULTS.mkdir(exist_ok=True)
        file.write_text(json.dumps(found | {"true": case.returns, "true_log": case.log_return}) + "\n")
    return json.loads(file.read_text())


def shares(found: dict[str, Any]) -> list[list[bool]]:
    """For each of COLUMNS, whether each case that it counts is a hit."""
    true, policies = found["true"], found["policies"]
    gain = {name: value - found["true_log"] for name, value in true.items()}
    decided = [x for x in found["pairs"] if x["verdict"] != "cannot tell"]
    return [
        [x["verdict"] == "better" for x in policies if gain[x["run"]] < 0],
        [x["verdict"] == "better" for x in policies if gain[x["run"]] > 0],
        [x["verdict"] == "worse" for x in policies if gain[x["run"]] > 0],
        [x["verdict"] != "cannot tell" for x in found["pairs"]],
        [(x["verdict"] == "better") != (true[x["run"]] > true[x["against"]]) for x in decided],
        [x["gain"]["low"] <= gain[x["run"]] <= x["gain"]["high"] for x in policies],
    ]


def counts(group: list[dict[str, Any]]) -> list[str]:
    columns = ([hit for hits in column for hit in hits] for column in zip(*map(shares, group), strict=True))
    return [f"{sum(hits)} of {len(hits)}" for hits in columns]


def rank_correlation(found: dict[str, Any]) -> float:
    true = [found["true"][x["run"]] for x in found["policies"]]
    return spearmanr(true, -np.arange(len(true))).statistic


def recommendation(found: dict[str, Any]) -> str:
    def gain(value: float) -> str:
        return f"{(value - found['true_log']) / abs(found['true_log']):+.1%}"

    chosen = gain(found["true"][found["recommended"]]) if found["recommended"] else "none"
    return f"{chosen} ({gain(max(found['true'].values()))})"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--cache", type=Path, default=Path("runs/select"), help="for the logs and the policies")
    options = parser.parse_args()
    groups = {
        f"{plant}, {width}": [result(plant, width, seed, options.cache) for seed in SEEDS]
        for plant in options.plants
        for width in WIDTHS
    }
    print_table(
        ["Log", "Rank correlation", "True gain of the recommended policy (and of the best)"],
        [
            [name, ", ".join(f"{rank_correlation(x):.2f}" for x in group), ", ".join(map(recommendation, group))]
            for name, group in groups.items()
        ],
    )
    groups["all"] = [found for group in groups.values() for found in group]
    print_table(["Log", *COLUMNS], [[name, *counts(group)] for name, group in groups.items()])
