"""CPU time of one SAC step on 84 × 84 pictures, against Stable-Baselines3 with its shared encoder.

Both have Mnih et al.'s convolutions, 128 features, two layers of 256 and batches of 256. Only lightsac shifts.
"""

import argparse
import time
from typing import Any

import gymnasium as gym
import lightning
import numpy as np
import stable_baselines3
import torch

import lightsac

BATCH, WARM_UP, FIRST_UPDATES = 256, 300, 3


class Timed(gym.Env):
    """Notes the time of each step. It costs nothing itself."""

    action_space = gym.spaces.Box(-1, 1, (4,))

    def __init__(self, channels: int) -> None:
        self.observation_space = gym.spaces.Box(0, 255, (channels, 84, 84), np.uint8, seed=0)
        self.pictures = [self.observation_space.sample() for _ in range(16)]
        self.times: list[float] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.pictures[0], {}

    def step(self, action: np.ndarray) -> Any:
        self.times.append(time.process_time())
        return self.pictures[len(self.times) % 16], float(action[0]), False, False, {}


def train_lightsac(env: Timed, updates: int, compile: bool) -> None:
    data = lightsac.ReplayDataModule(env, learning_starts=WARM_UP, replay={"capacity": 1000}, eval={"episodes": 0})
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = lightning.Trainer(max_steps=updates, accelerator="cpu", **quiet)
    trainer.fit(lightsac.SAC(data.spec, batch_size=BATCH, compile=compile), data)


def train_sb3(env: Timed, updates: int, compile: bool) -> None:
    networks = {"share_features_extractor": True, "features_extractor_kwargs": {"features_dim": 128}}
    sizes = {"buffer_size": 1000, "batch_size": BATCH, "learning_starts": WARM_UP}
    stable_baselines3.SAC("CnnPolicy", env, policy_kwargs=networks, device="cpu", **sizes).learn(WARM_UP + updates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, nargs="+", default=[3, 9])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--updates", type=int, default=6, help="that are timed in each round")
    parser.add_argument("--compile", action="store_true", help="lightsac's update")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for channels in options.channels:
        seconds: dict[Any, list[float]] = {train_lightsac: [], train_sb3: []}
        for _ in range(options.rounds):
            for train, found in seconds.items():
                env = Timed(channels)
                train(env, FIRST_UPDATES + options.updates, options.compile)
                found.extend(np.diff(env.times)[-options.updates :])
        ours, theirs = (1000 * np.median(found) for found in seconds.values())
        print(
            f"{channels} channels: lightsac {ours:.0f} ms, Stable-Baselines3 {theirs:.0f} ms, {theirs / ours:.2f} times"
        )


if __name__ == "__main__":
    main()
