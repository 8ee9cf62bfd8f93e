"""A small robot task with a camera, and a demonstrator who is worth improving on."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from lightsac.envs.locomotion import Step

CAMERA, STATE = "observation.images.top", "observation.state"  # as a LeRobot dataset names them
VIEW = 1.25  # half the width of the picture. The finger stays within ±1
STRIDE = 0.25  # the largest move in one step, along each axis
RADIUS = 0.15  # of the button
TABLE, BUTTON, FINGER = (40, 40, 50), (255, 60, 40), (60, 255, 120)


class Touch(gym.Env):
    """Move a finger onto a button that only the camera shows. That pays 1 and ends the episode, and nothing else pays.
    The button lies anywhere, or on one of `spots`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012 (as Gymnasium declares it)

    def __init__(
        self, size: int = 32, spots: Sequence[Sequence[float]] | None = None, render_mode: str | None = None
    ) -> None:
        self.size, self.spots, self.render_mode = size, spots, render_mode
        self.action_space = spaces.Box(-1, 1, (2,))
        camera = spaces.Box(0, 255, (size, size, 3), np.uint8)
        self.observation_space = spaces.Dict({CAMERA: camera, STATE: spaces.Box(-1, 1, (2,))})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        self.button = rng.uniform(-0.7, 0.7, 2) if self.spots is None else rng.choice(self.spots)
        self.finger = self.button
        while self.distance < 4 * RADIUS:
            self.finger = rng.uniform(-1, 1, 2)
        return self._observation(), {}

    def step(self, action: Any) -> Step:
        self.finger = (self.finger + STRIDE * np.clip(action, -1, 1)).clip(-1, 1)
        touches = self.distance <= RADIUS
        return self._observation(), float(touches), touches, False, {"is_success": touches}

    def render(self) -> Any:
        centres = VIEW * ((2 * np.arange(self.size) + 1) / self.size - 1)
        picture = np.full((self.size, self.size, 3), TABLE, float)
        for (x, y), colour in ((self.button, BUTTON), (self.finger, FINGER)):
            pixels_inside = (RADIUS - np.hypot(centres - x, centres[:, None] + y)) * self.size / (2 * VIEW)
            picture += (pixels_inside + 0.5).clip(0, 1)[..., None] * (colour - picture)
        return picture.round().astype(np.uint8)

    def demonstrate(self) -> np.ndarray:
        """The action of a demonstrator who is slow and shaky, and so runs out of time in about half the episodes."""
        heading = (self.button - self.finger) / max(self.distance, RADIUS)
        return (0.42 * heading + self.np_random.normal(0, 0.2, 2)).clip(-1, 1).astype(np.float32)

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.button - self.finger))

    def _observation(self) -> dict[str, np.ndarray]:
        return {CAMERA: self.render(), STATE: self.finger.astype(np.float32)}
