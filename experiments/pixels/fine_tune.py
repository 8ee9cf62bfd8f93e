"""Clones the demonstrator of lightsac/Touch-v0 from its camera, and goes on with SAC, mixing the demonstrations in."""

import argparse
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

import lightsac

TASK = "lightsac/Touch-v0"


def demonstrations(episodes: int, seed: int) -> lightsac.Log:
    env, rows = gym.make(f"lightsac.envs.registry:{TASK}"), []
    for episode in range(episodes):
        seen, is_over = env.reset(seed=1000 * seed + episode)[0], False
        while not is_over:
            action = env.unwrapped.demonstrate()
            following, reward, terminated, truncated, _ = env.step(action)
            is_over = terminated or truncated
            rows.append((seen, action, np.float32(reward), following, terminated, is_over))
            seen = following
    columns = []
    for column in zip(*rows, strict=True):
        is_named = isinstance(column[0], dict)
        columns.append({key: np.stack([x[key] for x in column]) for key in column[0]} if is_named else np.stack(column))
    return lightsac.Log("demonstrations", "file", env.observation_space, env.action_space, *columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/touch"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("settings", nargs="*", help="more keys for SAC")
    options = parser.parse_args()
    log = demonstrations(100, options.seed)
    print(f"demonstrator: {log.returns().mean():.2f}")
    shared = {"env": TASK, "data": log, "seed": options.seed, "algo": {"batch_size": 64}, "eval": {"episodes": 100}}
    for name, words in {
        "bc": ["steps=1500", "eval.every=1500"],
        "sac": [f"init_from={options.folder / 'bc'}", "data.mix=0.5", "steps=4000", "eval.every=1000"],
    }.items():
        started, words = time.process_time(), words + (options.settings if name == "sac" else [])
        run = lightsac.train(name, *words, run_dir=options.folder / name, **shared)
        curve = run.metrics["eval/success_rate"].dropna().round(2).tolist()
        print(f"{name}: {curve} in {time.process_time() - started:.0f} CPU seconds")


if __name__ == "__main__":
    main()
