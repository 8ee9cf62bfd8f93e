"""Stable-Baselines3's SAC on Pendulum, or sb3-contrib's CrossQ on HalfCheetah, as run folders for `lightsac report`.

Run it with a Python that has the library: python experiments/peers/sb3_sac.py runs/pendulum/sb3_sac
"""

import argparse
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import torch
from peer_run import PeerRun, is_finished

BATCH_SIZE, LEARNING_RATE, GAMMA = 256, 1e-3, 0.99


class Recipe(NamedTuple):
    package: str
    class_name: str
    env: str
    hidden: list[int]
    critic_hidden: list[int]
    learning_starts: int


RECIPES = {
    "sac": Recipe("stable_baselines3", "SAC", "Pendulum-v1", [64, 64], [64, 64], 1000),
    "crossq": Recipe("sb3_contrib", "CrossQ", "HalfCheetah-v5", [256, 256], [512, 512], 5000),
}


def train(folder: Path, algo: str, seed: int, steps: int, every: int) -> None:
    recipe = RECIPES[algo]
    model = getattr(import_module(recipe.package), recipe.class_name)(
        "MlpPolicy",
        recipe.env,
        learning_rate=LEARNING_RATE,
        learning_starts=recipe.learning_starts,
        batch_size=BATCH_SIZE,
        gamma=GAMMA,
        policy_kwargs={"net_arch": {"pi": recipe.hidden, "qf": recipe.critic_hidden}},
        seed=seed,
        device="cpu",
    )
    config = {
        "algo": {
            "_target_": f"{recipe.package}.{recipe.class_name}",
            "gamma": GAMMA,
            "batch_size": BATCH_SIZE,
            "learning_rate": LEARNING_RATE,
        },
        "net": {"hidden": recipe.hidden, "critic_hidden": recipe.critic_hidden},
        "env": {"id": recipe.env},
        "data": None,
        "steps": steps,
        "seed": seed,
        "learning_starts": recipe.learning_starts,
        "eval": {"every": every, "episodes": 10},
    }
    run = PeerRun(folder, f"sb3_{algo}", recipe.package.replace("_", "-"), config)
    while model.num_timesteps < steps:
        model.learn(min(every, steps - model.num_timesteps), reset_num_timesteps=False)
        run.evaluate(
            lambda observation: model.predict(observation, deterministic=True)[0],
            model.num_timesteps,
            max(0, model.num_timesteps - recipe.learning_starts),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the parent of the seed-N folders")
    parser.add_argument("--algo", choices=RECIPES, default="sac")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--eval-every", type=int, default=2_000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    for seed in args.seeds:
        if not is_finished(folder := args.out / f"seed-{seed}"):
            train(folder, args.algo, seed, args.steps, args.eval_every)


if __name__ == "__main__":
    main()
