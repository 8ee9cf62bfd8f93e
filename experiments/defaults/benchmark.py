"""lightsac against Stable-Baselines3, both at their defaults: python experiments/defaults/benchmark.py

It needs `pip install stable-baselines3 box2d`. Each finished seed is added to curves.csv, and is not run again. With
--commit, it is also committed. Both libraries are scored on the same starting states, with one thread.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from recorded import CURVES, Curve, add_curve, curve_of, finished, run_quietly
from table import write_table
from tasks import ALGORITHMS, HALVES, SEEDS, Task, tasks_of

import lightsac

sys.path.append(str(Path(__file__).parents[1] / "peers"))
from peer_run import episode_return


def score(task: Task, policy: Callable[[Any], Any], seed: int) -> float:
    with gym.make(task.id) as env:
        return float(np.mean([episode_return(env, policy, seed, episode) for episode in range(task.episodes)]))


def at_random(algo: str, task: Task, seed: int) -> Curve:
    with gym.make(task.id) as env:
        env.action_space.seed(seed)
        return [(0, score(task, lambda observation: env.action_space.sample(), seed))]


def ours(algo: str, task: Task, seed: int) -> Curve:
    evaluation = {"every": task.steps // task.evaluations, "episodes": task.episodes}
    with tempfile.TemporaryDirectory() as folder:
        run = lightsac.train(algo, env=task.id, steps=task.steps, seed=seed, eval=evaluation, run_dir=folder)
        return curve_of(run)


def theirs(algo: str, task: Task, seed: int) -> Curve:
    """In one call of `learn`, whose length sets DQN's exploration."""
    import stable_baselines3

    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", task.id, seed=seed, device="cpu")
    curve: Curve = []

    def act(observation: Any) -> Any:
        action = model.predict(observation, deterministic=True)[0]
        return int(action) if task.discrete else action

    def after_step(*_: Any) -> bool:
        if model.num_timesteps % (task.steps // task.evaluations) == 0 and model.num_timesteps < task.steps:
            curve.append((model.num_timesteps, score(task, act, seed)))
        return True

    model.learn(task.steps, after_step)
    return [*curve, (task.steps, score(task, act, seed))]


LIBRARIES = {"random": at_random, "sb3": theirs, "lightsac": ours}


def run_once(path: Path, library: str, algo: str, task: Task, seed: int, commit: bool) -> None:
    key = (library, "" if library == "random" else algo, task.id, seed)
    if key in finished(path):
        return
    began = time.process_time()
    curve = LIBRARIES[library](algo, task, seed)
    add_curve(path, key, curve, time.process_time() - began, commit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--tasks", nargs="+", help="Gymnasium ids, development or held-out. By default, all")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--commit", action="store_true")
    args = parser.parse_args()
    run_quietly()

    runs = [
        (algo, task)
        for half, algo in itertools.product(HALVES, args.algos)
        for task in tasks_of(algo, half)
        if args.tasks is None or half in args.tasks or task.id in args.tasks
    ]
    for seed, (algo, task), library in itertools.product(args.seeds, runs, args.libraries):
        run_once(CURVES, library, algo, task, seed, args.commit)
    write_table()


if __name__ == "__main__":
    main()
