"""A Hopper-shaped dataset in D4RL's layout.

Only CQL's kernel has a cost that depends on the values. These uniform actions are a hard case for it.
"""

from pathlib import Path

import h5py
import numpy as np
from cases import ACTIONS, OBSERVATIONS

ROWS, EPISODE_LENGTH = 100_000, 500


def write_dataset(path: Path) -> None:
    generator = np.random.default_rng(0)
    observations = generator.standard_normal((ROWS + 1, OBSERVATIONS), np.float32)
    with h5py.File(path, "w") as file:
        file["observations"], file["next_observations"] = observations[:-1], observations[1:]
        file["actions"] = generator.uniform(-1, 1, (ROWS, ACTIONS)).astype(np.float32)
        file["rewards"] = generator.random(ROWS, np.float32)
        file["terminals"] = np.arange(1, ROWS + 1) % EPISODE_LENGTH == 0
        file["timeouts"] = np.zeros(ROWS, bool)
