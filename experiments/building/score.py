"""Lets policies run the office of make_export.py, and prints the tutorial's reward for a day.

python experiments/building/score.py runs/sysid --start 2025-01-01

Every controller meets the same weather and the same noise, which are not those of the export.
"""

import argparse
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise

import numpy as np
from make_export import simulate

import lightsac


def daily_reward(control: Callable[[dict], float] | None, start: datetime, days: int, seed: int, **pi: float) -> float:
    rows = simulate(start, days, np.random.default_rng(seed), control, **pi)
    rewards = (
        -abs(following["Zone Temp (°C)"] - 21) * (row["Mode"] == "Occupied")
        - 0.03 * row["Valve (%)"] * row["Price (EUR/kWh)"]
        for row, following in pairwise(rows)
    )
    return sum(rewards) / days


def controller(run: str) -> Callable[[dict], float]:
    policy = lightsac.load_policy(run)
    return lambda row: policy.act(row)["Valve"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--start", type=datetime.fromisoformat, default=datetime(2025, 1, 1), metavar="YYYY-MM-DD")
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    trial = arguments.start, arguments.days, arguments.seed
    print(f"{daily_reward(None, *trial):8.2f}  the logged controller")
    print(f"{daily_reward(None, *trial, noise=0):8.2f}  the same without its noise")
    for run in arguments.runs:
        print(f"{daily_reward(controller(run), *trial):8.2f}  {run}")
