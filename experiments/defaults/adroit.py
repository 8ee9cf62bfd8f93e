"""Offline methods on logs of Adroit's experts, against CORL's table: python experiments/defaults/adroit.py EXPERTS

It needs the robotics extra. EXPERTS is a folder with door.npz and relocate.npz, which hold the arrays of DAPG's
policies (github.com/aravindr93/hand_dapg at 9a1de23) under the names that `expert_action` reads.
"""

import argparse
import itertools
from pathlib import Path

import gymnasium as gym
import gymnasium_robotics
import numpy as np
from offline import run_and_record
from recorded import OFFLINE_CURVES, finished, run_quietly
from table import write_table
from tasks import ADROIT, ADROIT_EPISODES, Adroit

gym.register_envs(gymnasium_robotics)
EVALUATION = {"every": 20_000, "episodes": 100}


def expert_action(expert: dict[str, np.ndarray], observation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x = (observation - expert["in_shift"]) / (expert["in_scale"] + 1e-8)
    for layer in (0, 1):
        x = np.tanh(expert[f"weight{layer}"] @ x + expert[f"bias{layer}"])
    mean = (expert["weight2"] @ x + expert["bias2"]) * expert["out_scale"] + expert["out_shift"]
    return np.clip(rng.normal(mean, np.exp(expert["log_std"])), -1, 1)


def record(task: Adroit, experts: Path) -> dict[str, np.ndarray]:
    """In D4RL's layout. Every episode ends at its time limit."""
    expert, rng, rows = dict(np.load(experts / f"{task.expert}.npz")), np.random.default_rng(0), []
    with gym.make(task.id) as env:
        for episode in range(ADROIT_EPISODES):
            observation, timed_out = env.reset(seed=episode)[0], False
            while not timed_out:
                action = expert_action(expert, observation, rng)
                after, reward, ended, timed_out, _ = env.step(action)
                rows.append((observation, action, reward, after, ended, timed_out))
                observation = after
    names = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return {name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experts", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--commit", action="store_true")
    args = parser.parse_args()
    run_quietly()

    for task in ADROIT:
        log = None
        for seed, algo in itertools.product(args.seeds, task.published):
            if ("lightsac", algo, task.id, seed) not in finished(OFFLINE_CURVES):
                log = log or record(task, args.experts)
                run_and_record(algo, task.id, seed, args.commit, data=log, env=task.id, eval=EVALUATION)
    write_table()


if __name__ == "__main__":
    main()
