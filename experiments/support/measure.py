"""How often `policy.supports` raises a false alarm, and how often it catches a reading that the log never held.

python experiments/support/measure.py > experiments/support/results.txt

Each development plant of experiments/control gives a log of 12,000 rows under its noisy controller. The shares are of
unsupported readings, among as many new rows:

  later    the same controller, with other disturbances and set points
  tuned    the controller that was tuned in the simulator, which visits other states, as a better policy would
  mixed    the later rows with each column shuffled on its own, so that values are usual and combinations are not
  biased   the later rows with the first column off by a quarter of its logged range, as from a drifting sensor

Beside each stands the share that `outside_range` flags, which checks each column alone.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from gymnasium.spaces import Box

from lightsac.core.spec import Spec
from lightsac.core.text import text_table
from lightsac.policy.support import Support, Survey

CONTROL = Path(__file__).parents[1] / "control"
sys.path.append(str(CONTROL))

import development  # noqa: E402
from plant import Chance, Logged, Plant, Retuned  # noqa: E402
from simulation import simulate  # noqa: E402

ROWS = 12_000


def readings(plant: Plant, seed: int, copies: int, tuning: list[float] | None = None) -> torch.Tensor:
    copies = ROWS // plant.episode if plant.episode else copies
    controller = Logged(plant, Chance(copies, [seed, 2])) if tuning is None else Retuned(plant, tuning)
    columns = simulate(plant, controller, copies, ROWS // copies - 1, seed)
    return torch.tensor(np.column_stack([columns[name].T.ravel() for name in plant.observed]), dtype=torch.float32)


def shares(name: str, plant: Plant) -> list[str]:
    log, later = readings(plant, 0, copies=1), readings(plant, 1, copies=12)
    survey = Survey(Spec.from_spaces(Box(-np.inf, np.inf, log.shape[1:]), Box(-1, 1)), len(log))
    survey.add(log)
    support, low, high = Support(survey.surveyed_spec()), log.amin(0), log.amax(0)
    tuning = json.loads((CONTROL / "references" / f"{name}.json").read_text())["tunings"]["tuned"]
    mixed = torch.from_numpy(np.random.default_rng(0).permuted(later.numpy(), axis=0))
    biased = later + (high - low) / 4 * torch.eye(len(low))[0]
    return [
        f"{(~support(rows)).float().mean():.2%} ({((rows < low) | (rows > high)).any(1).float().mean():.2%})"
        for rows in (later, readings(plant, 2, 12, tuning), mixed, biased)
    ]


if __name__ == "__main__":
    table = [[name, *shares(name, plant)] for name, plant in development.NARROW.items()]
    print(text_table(table, ["", "later", "tuned", "mixed", "biased"], ["left", *["right"] * 4]))
