"""A first-order plant behind dead time, under a PI controller. Its steady gain is 2."""

import numpy as np
import pandas as pd

from lightsac import OfflineDataModule
from lightsac.identification.record import Record

TRACKING = "-abs(lead(Level) - Target)"
OBSERVED = ["Level", "Target", "Feed"]


def simulate(steps, copies=1, noise=0.05, dead_time=6, lag=10, sensor=0.005, policy=None, seed=0):
    """Each column as [step, copy]."""
    rng, pipe, rows = np.random.default_rng(seed), [np.full(copies, 0.5)] * dead_time, []
    level, target, feed, integral = np.ones(copies), np.ones(copies), np.zeros(copies), 0.5
    for _ in range(steps):
        reading = {"Level": level + rng.normal(0, sensor, copies), "Target": target, "Feed": feed}
        error = target - reading["Level"]
        integral = np.clip(integral + 0.015 * error, 0, 1)
        valve = np.clip(0.2 * error + integral + rng.normal(0, noise, copies), 0, 1)
        valve = np.array(policy.act(reading)["Valve"]) if policy else valve
        rows.append(reading | {"Valve": valve})
        pipe.append(valve)
        level = level + (2 * pipe.pop(0) + feed - level) / lag
        feed = 0.98 * feed + rng.normal(0, 0.02, copies)
        target = np.where(rng.random(copies) < 0.01, rng.uniform(0.7, 1.3, copies), target)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def frame(steps=3000, **plant):
    return pd.DataFrame({name: values[:, 0] for name, values in simulate(steps, **plant).items()})


def data_of(table, reward=TRACKING, observed=OBSERVED, derive=None, columns=None, **others):
    columns = {"observation": observed, "action": "Valve"} | (columns or {})
    derive = (derive or {}) | {"reward": reward}
    return OfflineDataModule(table, columns=columns, derive=derive, action_low=0, action_high=1, **{"seed": 0} | others)


def record_of(table, **reading):
    dataset = data_of(table, **reading).dataset
    return Record(dataset.spec, dataset.chunks(np.ones(dataset.episodes, bool)))
