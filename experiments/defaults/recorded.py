"""The files that hold each finished seed's curve."""

import csv
import logging
import subprocess
from pathlib import Path

import torch

import lightsac

CURVES, OFFLINE_CURVES = Path(__file__).with_name("curves.csv"), Path(__file__).with_name("offline.csv")
PUBLISHED_CURVES = Path(__file__).with_name("published.csv")
Key = tuple[str, str, str, int]  # library, algorithm, task, seed
Curve = list[tuple[int, float]]  # step, mean return


def run_quietly() -> None:
    torch.set_num_threads(1)
    logging.getLogger("lightsac").addHandler(logging.NullHandler())


def finished(path: Path) -> set[Key]:
    with path.open() as file:
        return {(row["library"], row["algo"], row["task"], int(row["seed"])) for row in csv.DictReader(file)}


def curve_of(run: "lightsac.Run") -> Curve:
    rows = run.metrics.dropna(subset="eval/return_mean")
    return list(zip(rows["step"], rows["eval/return_mean"], strict=True))


def add_curve(path: Path, key: Key, curve: Curve, seconds: float, commit: bool) -> None:
    rows = [[*key, step, round(value, 3), round(seconds, 1)] for step, value in curve]
    with path.open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    print(*key, f"{curve[-1][1]:,.2f} in {seconds:.1f} s", flush=True)
    if commit:
        message = "Record {} {} on {}, seed {}".format(*key)
        subprocess.run(["git", "commit", "-q", "-m", message, path.name], cwd=path.parent, check=True)
