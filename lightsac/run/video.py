"""A film of one evaluation episode."""

import inspect
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from lightsac.core import randomness
from lightsac.core.errors import UserError, require
from lightsac.core.messages import activity
from lightsac.core.randomness import Use, derive
from lightsac.envs.episodes import play
from lightsac.envs.factory import EnvFactory
from lightsac.envs.separate import SeparateEnvs
from lightsac.policy.trained import TrainedPolicy

FRAMES_PER_SECOND = 30
LONGEST = 1_000  # steps


def film(task: EnvFactory, policy: TrainedPolicy, seed: int, path: Path) -> None:
    imageio = require("imageio.v2", "video")
    require("imageio_ffmpeg", "video")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    envs = task.playing(policy.spec, seed, Use.EVALUATION, **({} if task.is_instance else _rendering(task)))
    with closing(envs), randomness.isolated(derive(seed, Use.EVALUATION)), activity("Filming"):
        if not isinstance(envs, SeparateEnvs):
            raise UserError("A batched simulator cannot be filmed. Name the single task with --env.")
        env, frames = envs.envs[0].env, []
        rate = env.metadata.get("render_fps", FRAMES_PER_SECOND) / task.settings.action_repeat
        skip = max(round(rate / FRAMES_PER_SECOND), 1)
        for step, played in enumerate(play(envs, policy, LONGEST)):
            if step % skip == 0:
                frames.append(_frame(env, task.name))
            if played.outcome.last[0]:
                break
    imageio.mimsave(path, frames, fps=rate / skip, macro_block_size=2)


def _rendering(task: EnvFactory) -> dict[str, Any]:
    """A function that takes no render_mode has to set it itself."""
    if not task.is_named:
        parameters = inspect.signature(task.source).parameters.values()
        if not any(x.name == "render_mode" or x.kind is x.VAR_KEYWORD for x in parameters):
            return {}
    return {"render_mode": "rgb_array"}


def _frame(env: Any, name: str) -> np.ndarray:
    try:
        frame = env.render()
    except Exception as error:  # each renderer fails in its own way
        raise UserError(
            f"{name} cannot be rendered here ({error}). Without a screen, MuJoCo needs MUJOCO_GL=egl and Mesa's EGL "
            "libraries."
        ) from error
    if not isinstance(frame, np.ndarray):
        raise UserError(f'{name} renders no picture. Make it with render_mode="rgb_array".')
    return frame.copy()
