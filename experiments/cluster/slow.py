"""Keeps a run from finishing before it is interrupted, without changing its settings or its numbers."""

import os
import time
from typing import Any

import gymnasium as gym


class Slow(gym.Wrapper):
    steps = 0

    def step(self, action: Any) -> Any:
        self.steps += 1
        if self.steps > 80 and "SLOW" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
            time.sleep(0.5)
        return super().step(action)
