"""SAC learns to rest a finger on a button that lies on one of four spots, and is tested on spots that it never saw."""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import gymnasium as gym

import lightsac
from lightsac.envs.touch import CAMERA, VIEW, Touch

PIXEL = 2 * VIEW / 32
CORNERS = list(itertools.product((-1, 1), repeat=2))
SEEN = [(0.4 * x, 0.4 * y) for x, y in CORNERS]
UNSEEN = [(x + 2 * PIXEL * dx, y + 2 * PIXEL * dy) for x, y in SEEN for dx, dy in CORNERS]
STEPS = 10


class Rest(gym.Wrapper):
    """From the picture alone. Each step costs the distance, and only the last one can succeed."""

    def __init__(self, spots: list[tuple[float, float]]) -> None:
        super().__init__(gym.wrappers.FilterObservation(Touch(spots=spots), [CAMERA]))

    def reset(self, **options: Any) -> Any:
        self.steps = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        observation, _, _, _, info = self.env.step(action)
        self.steps += 1
        is_over = self.steps == STEPS
        return observation, -self.unwrapped.distance, False, is_over, info if is_over else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/shift"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    words = ["steps=2000", "learning_starts=300", "algo.batch_size=32", "algo.lr=1e-3", "algo.gamma=0.5"]
    words += ["algo.alpha=0.02", "algo.n_step=1", "net.hidden=[64,64]", "eval.every=2000", "eval.episodes=50"]
    for seed, augment in itertools.product(options.seeds, ("shift", "none")):
        started, folder = time.process_time(), options.folder / f"{augment}-{seed}"
        run = lightsac.train("sac", *words, env=lambda: Rest(SEEN), net={"augment": augment}, seed=seed, run_dir=folder)
        unseen = run.evaluate(env=lambda: Rest(UNSEEN), episodes=100)
        print(
            f"seed {seed}, net.augment={augment}: success {run.results['success_rate']:.2f} on seen spots, "
            f"{unseen['success_rate']:.2f} on unseen ones, in {time.process_time() - started:.0f} CPU seconds"
        )


if __name__ == "__main__":
    main()
