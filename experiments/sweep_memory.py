"""The resident memory at the start of each of 30 jobs in one process. Every third job fails.

Each job fills a replay buffer of 57 MB with images. More arguments, such as compile=true, go to lightsac.
"""

import contextlib
import sys
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from lightning import Callback

from lightsac.__main__ import main

JOBS = 30
SWEEP = (
    "-m algo=sac env.id=Camera-v0 steps=300 learning_starts=297 replay.capacity=300 algo.batch_size=2 net.hidden=[8] "
    f"eval.episodes=0 seed=range({JOBS}) callbacks.note._target_=__main__.NoteMemory"
)
megabytes: list[float] = []


class Camera(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 255, (252, 252, 3), np.uint8), gym.spaces.Box(-1, 1, (1,))

    def reset(self, **options: Any) -> Any:
        return np.ones((252, 252, 3), np.uint8), {}

    def step(self, action: Any) -> Any:
        return self.reset()[0], 0.0, False, False, {}


class NoteMemory(Callback):
    def on_train_start(self, *_: Any) -> None:
        megabytes.append(psutil.Process().memory_info().rss / 1e6)

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if len(megabytes) % 3 == 0 and trainer.global_step:
            raise RuntimeError("this job fails")


if __name__ == "__main__":
    gym.register("Camera-v0", Camera)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(RuntimeError):
        main([*SWEEP.split(), *sys.argv[1:], f"run_dir={folder}"])
    assert len(megabytes) == JOBS, f"only {len(megabytes)} jobs began"
    print("MB at the start of each job:", " ".join(f"{x:.0f}" for x in megabytes))
