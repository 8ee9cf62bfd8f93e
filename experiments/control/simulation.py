"""Logs of a plant, the true worth of a controller in it, and controllers that are tuned in it."""

import re
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml
from plant import Chance, Logged, Plant, Retuned, Values

SETTLING = 400  # steps under the logged controller, before a log or another controller begins
RUN_IN = 200  # steps after a handover, whose limits and rates count and whose rewards do not
GAMMA = 0.99
GAPS = 3
ALLOWED_SHARE = 0.001  # of steps beyond a limit
# The retuned controllers differ from the noisy logged one by about these shares of the tuned one's gain.
RETUNED = (-1.0, -0.5, -0.2, -0.05, 0.1, 0.3, 0.6)


def simulate(plant: Plant, controller: Any, copies: int, steps: int, seed: int) -> Values:
    """Each column as [step, ..., copy], with one row more than `steps`."""
    chance = Chance(copies, [seed, 0])
    state, action, rows = plant.first_state(chance), {}, []
    settling, before = 0 if plant.episode else SETTLING, Logged(plant, Chance(copies, [seed, 1]))
    controller.reset()
    for step in range(-settling, steps + 1):
        reading = {name: state[name] + np.zeros(copies) for name in plant.observed}
        action = (before if step < 0 else controller).act(reading | action)
        action = {name: np.asarray(action[name], float) for name in plant.bounds}
        if step >= 0:
            rows.append(reading | action | {name: state[name] for name in plant.meters})
        plant.step(state, action, chance)
    shape = np.broadcast_shapes(*(np.shape(value) for value in rows[-1].values()))
    columns = {name: np.empty((len(rows), *shape)) for name in rows[0]}
    for step, row in enumerate(rows):
        for name, value in row.items():
            columns[name][step] = value
    return columns


def rewards(plant: Plant, columns: Values) -> np.ndarray:
    table = {name: values[:-1].ravel() for name, values in columns.items()}
    table |= {f"next_{name}": values[1:].ravel() for name, values in columns.items()}
    expression = re.sub(r"lead\((\w+)\)", r"next_\1", plant.reward)
    with duckdb.connect(config={"threads": 1}) as connection:
        found = connection.from_arrow(pa.table(table)).project(f"{expression} AS reward").fetchnumpy()["reward"]
    return found.reshape(columns[plant.observed[0]][1:].shape)


def measure(plant: Plant, controller: Any, copies: int, steps: int, seed: int) -> Values:
    """For each copy: the mean reward of a step, the value as `select` defines it, and the shares of steps that break
    a limit or a rate."""
    columns = simulate(plant, controller, copies, plant.episode or RUN_IN + steps, seed)
    reward = rewards(plant, columns)[0 if plant.episode else RUN_IN :]
    weights = GAMMA ** np.arange(len(reward)) if plant.episode else None
    beyond = np.zeros(columns[plant.observed[0]].shape, bool)
    for name, low, high in plant.limits:
        beyond |= (columns[name] < (-np.inf if low is None else low)) | (
            columns[name] > (np.inf if high is None else high)
        )
    too_fast = np.zeros_like(beyond[1:])
    for name, rate in zip(plant.bounds, plant.rate or (), strict=False):
        too_fast |= np.abs(np.diff(columns[name], axis=0)) > rate * 1.001
    return {
        "reward": reward.mean(0),
        "value": np.average(reward, 0, weights) / (1 - GAMMA),
        "limits": beyond.mean(0),
        "rates": too_fast.mean(0),
    }


def truth(plant: Plant, controller: Any | None) -> dict[str, float]:
    """Every controller meets the same disturbances. None is the logged one, with its noise."""
    copies = 2000 if plant.episode else 200
    found = measure(plant, controller or Logged(plant, Chance(copies, [1000, 2])), copies, 1000, seed=1000)
    return {name: float(values.mean()) for name, values in found.items()}


def tune(plant: Plant) -> dict[str, list[float]]:
    """The logged controller without noise, the best that a cross-entropy search finds, and some between and below."""
    rng, copies = np.random.default_rng(0), 100 if plant.episode else 16

    def scores(tunings: np.ndarray) -> np.ndarray:
        found = measure(plant, Retuned(plant, tunings.T[..., None]), copies, 600, seed=2000)
        reward = found["reward"].mean(1)
        return reward - 100 * np.abs(reward) * np.maximum(found["limits"].mean(1) - ALLOWED_SHARE, 0)

    mean, spread = np.zeros(plant.tunings), np.ones(plant.tunings)
    for _ in range(10):
        tried = mean + spread * rng.standard_normal((48, plant.tunings))
        best = tried[np.argsort(-scores(tried))[:8]]
        mean, spread = best.mean(0), np.sqrt(((best - mean) ** 2).mean(0))
    chosen = {"quiet": np.zeros(plant.tunings), "tuned": mean}

    tried = rng.uniform(-0.5, 1, (96, 1)) * mean + rng.uniform(0.1, 1, (96, 1)) * rng.standard_normal((96, len(mean)))
    logged = measure(plant, Logged(plant, Chance(copies, [2000, 2])), copies, 600, seed=2000)["reward"].mean()
    shares = (scores(tried) - logged) / (scores(mean[None])[0] - logged)
    for index, wanted in enumerate(RETUNED):
        nearest = np.abs(shares - wanted).argmin()
        shares[nearest], chosen[f"retuned-{index}"] = np.inf, tried[nearest]
    return {name: tuning.round(4).tolist() for name, tuning in chosen.items()}


def write_log(plant: Plant, seed: int, folder: Path) -> None:
    """log.csv, as a historian would write it, and conf/experiment/plant.yaml, which reads it."""
    steps = plant.episode or plant.rows - 1
    copies = plant.rows // (steps + 1)
    columns = simulate(plant, Logged(plant, Chance(copies, [seed, 2])), copies, steps, seed)
    minutes = np.arange(steps + 1) + 2 * steps * np.arange(copies)[:, None]
    table = {"Time": np.datetime64("2025-01-01T00:00:00") + 60 * minutes.ravel()}
    table |= {name: values.T.ravel().astype(np.float32) for name, values in columns.items()}
    kept, rng = np.ones(minutes.size, bool), np.random.default_rng(seed)
    if not plant.episode:
        for start in rng.integers(plant.rows, size=GAPS):
            kept[start : start + rng.integers(10, 100)] = False
    (folder / "conf/experiment").mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.table(table).filter(kept), folder / "log.csv")

    data = {
        "path": str((folder / "log.csv").resolve()),
        "columns": {"step": "Time", "observation": list(plant.observed), "action": list(plant.bounds)},
        "derive": {"reward": plant.reward},
        "action_kind": "discrete" if plant.discrete else "continuous",
        "action_low": [low for low, _ in plant.bounds.values()],
        "action_high": [high for _, high in plant.bounds.values()],
    }
    if plant.rate:
        data["action_rate"] = list(plant.rate)
    if plant.limits:
        data["limits"] = {name: [low, high] for name, low, high in plant.limits}
    experiment = yaml.safe_dump({"defaults": [{"override /data": "file"}], "data": data}, sort_keys=False)
    (folder / "conf/experiment/plant.yaml").write_text(f"# @package _global_\n{experiment}")
