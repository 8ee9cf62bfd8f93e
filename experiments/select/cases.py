"""One case of the benchmark: a plant's log, policies of mixed quality, and their true returns."""

import json
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import numpy as np
from gymnasium.spaces import Box, Discrete
from plants import PLANTS, Plant, State

import lightsac

GAMMA = 0.99
HORIZON = 600  # leaves out 0.2% of the discounted weight
STEPS = 120 * 96
GAPS = 4
STARTS = 1000
# Retuned controllers are picked to differ from the logged one by about these shares of its return.
RETUNED = (-0.2, -0.08, -0.03, -0.01, 0.01, 0.02, 0.04, 0.08)
VALUE_LEARNING = {"tau": 0.05, "normalize_observations": True}
# Class, updates and settings.
LEARNED: dict[str, tuple[Any, int, dict[str, Any]]] = {
    "bc": (lightsac.BC, 400, {"normalize_observations": True}),
    "iql": (lightsac.IQL, 800, VALUE_LEARNING),
    "cql": (lightsac.CQL, 300, VALUE_LEARNING | {"penalty_weight": 1, "bc_steps": 0}),
}
CONTINUOUS = {"td3_bc": (lightsac.TD3BC, 800, VALUE_LEARNING)}
DISCRETE = {"cql-bold": (lightsac.CQL, 800, VALUE_LEARNING | {"penalty_weight": 0.05, "bc_steps": 0})}

Act = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Case:
    log: lightsac.Log
    policies: dict[str, Act]
    log_return: float
    returns: dict[str, float]


def record(plant: Plant, wide: bool, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], State]:
    """A continuing log that is cut only at a few gaps, and the plant's whole state in each row."""
    state, states, actions, rewards = plant.first_state(), [], [], []
    settling = 500
    for _ in range(settling + STEPS + 1):
        states.append(dict(state))
        actions.append(plant.control(state, wide, rng))
        rewards.append(plant.step(state, actions[-1], rng))
    kept = np.ones(STEPS, bool)
    for start in rng.integers(STEPS, size=GAPS):
        kept[start : start + rng.integers(10, 200)] = False
    rows = settling + np.flatnonzero(kept)
    history = {name: np.concatenate([state[name] for state in states]) for name in state}
    observation = plant.observe(history).astype(np.float32)
    columns = {
        "observation": observation[rows],
        "action": np.concatenate(actions)[rows].astype(plant.actions.dtype),
        "reward": np.concatenate(rewards)[rows].astype(np.float32),
        "next_observation": observation[rows + 1],
        "last": np.append(np.diff(rows) > 1, True),
    }
    return columns, {name: values[rows] for name, values in history.items()}


def as_log(plant: Plant, columns: dict[str, np.ndarray]) -> lightsac.Log:
    observations, last = Box(-np.inf, np.inf, columns["observation"].shape[1:]), columns["last"]
    # As in a file without a next observation, the row before a gap has no successor.
    return lightsac.Log(
        "plant", "file", observations, plant.actions, terminated=last & False, has_next=~last, **columns
    )


def true_return(plant: Plant, starts: State, control: Callable[[State], np.ndarray], seed: int) -> np.ndarray:
    """One discounted return per start state. The same seed gives every controller the same disturbances."""
    state, rng = dict(starts), np.random.default_rng(seed)
    return sum(GAMMA**time * plant.step(state, control(state), rng) for time in range(HORIZON))


def train(algorithm: Any, updates: int, settings: dict[str, Any], log: lightsac.Log, seed: int, file: Path) -> None:
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    lightning.seed_everything(seed, verbose=False)
    data = lightsac.OfflineDataModule(log, seed=seed)
    if algorithm is not lightsac.BC:
        spread = float(log.reward.std())
        settings = settings | {"reward_scale": 1 / spread, "reward_shift": -float(log.reward.mean()) / spread}
    model = algorithm(data.spec, lr=3e-3, batch_size=128, net={"hidden": [32, 32]}, **settings)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = lightning.Trainer(max_steps=updates, accelerator="cpu", **quiet)
    trainer.fit(model, data)
    trainer.save_checkpoint(file)


def retune(plant: Plant, starts: State, wide: bool, rng: np.random.Generator) -> dict[str, list[float]]:
    """The random tunings of the plant's rule that come nearest to RETUNED."""
    tunings, copies = 100, 60
    few = {name: values[:copies] for name, values in starts.items()}
    logged = true_return(plant, few, partial(plant.control, wide=wide, rng=rng), 0).mean()
    tuning = rng.standard_normal((tunings, plant.tunings)) * rng.uniform(0.2, 1.5, (tunings, 1))
    repeated, each_row = {name: np.tile(values, tunings) for name, values in few.items()}, tuning.T.repeat(copies, 1)
    returns = true_return(plant, repeated, lambda state: plant.rule(plant.observe(state), each_row), 0)
    gain, chosen = (returns.reshape(tunings, copies).mean(1) - logged) / abs(logged), {}
    for index, wanted in enumerate(RETUNED):
        nearest = np.abs(gain - wanted).argmin()
        gain[nearest], chosen[f"retuned-{index}"] = np.inf, tuning[nearest].tolist()
    return chosen


def policies_in(folder: Path, plant: Plant, tunings: dict[str, list[float]]) -> dict[str, Act]:
    def rule(tuning: list[float]) -> Act:
        return lambda observation, mask=None: plant.rule(observation, np.array(tuning))

    learned = {file.stem: lightsac.load_policy(file).act for file in sorted(folder.glob("*.ckpt"))}
    return learned | {name: rule(tuning) for name, tuning in tunings.items()}


def prepare(name: str, wide: bool, seed: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    plant, rng = PLANTS[name], np.random.default_rng([list(PLANTS).index(name), wide, seed])
    columns, states = record(plant, wide, rng)
    np.savez(folder / "log.npz", **columns)
    log = as_log(plant, columns)
    for policy, recipe in (LEARNED | (DISCRETE if isinstance(plant.actions, Discrete) else CONTINUOUS)).items():
        train(*recipe, log, seed, folder / f"{policy}.ckpt")

    rows = rng.choice(np.flatnonzero(log.usable()), STARTS, replace=False)
    starts = {key: values[rows] for key, values in states.items()}
    tunings = retune(plant, starts, wide, rng)
    logged = true_return(plant, starts, partial(plant.control, wide=wide, rng=rng), seed)
    returns = {
        policy: true_return(plant, starts, lambda state, act=act: act(plant.observe(state)), seed)
        for policy, act in policies_in(folder, plant, tunings).items()
    }
    truth = {
        "tunings": tunings,
        "log": logged.mean(),
        "returns": {policy: x.mean() for policy, x in returns.items()},
        "standard_errors_of_gains": {policy: (x - logged).std() / np.sqrt(STARTS) for policy, x in returns.items()},
    }
    (folder / "true.json").write_text(json.dumps(truth))


def load(name: str, width: str, seed: int, cache: Path) -> Case:
    """Simulates and trains only what `cache` lacks."""
    folder, plant = cache / f"{name}-{width}-{seed}", PLANTS[name]
    if not (folder / "true.json").exists():
        prepare(name, width == "wide", seed, folder)
    truth = json.loads((folder / "true.json").read_text())
    log = as_log(plant, dict(np.load(folder / "log.npz")))
    return Case(log, policies_in(folder, plant, truth["tunings"]), truth["log"], truth["returns"])
