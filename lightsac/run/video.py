"""A film of one evaluation episode."""

import os
import sys
from contextlib import closing
from pathlib import Path

from lightsac.core.errors import UserError, require
from lightsac.core.randomness import Use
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
    with closing(task.playing(task.spec.read_as(policy.spec), seed, Use.EVALUATION, render_mode="rgb_array")) as envs:
        if not isinstance(envs, SeparateEnvs):
            raise UserError("A batched simulator cannot be filmed. Name the single task with --env.")
        env, frames = envs.envs[0].env, []
        rate = env.metadata.get("render_fps", FRAMES_PER_SECOND) / task.settings.action_repeat
        skip = max(round(rate / FRAMES_PER_SECOND), 1)
        for step, played in enumerate(play(envs, policy, LONGEST)):
            try:
                frames += [env.render()] if step % skip == 0 else []
            except Exception as error:  # each renderer fails in its own way
                raise UserError(
                    f"{task.name} cannot be rendered here ({error}). Without a screen, MuJoCo needs "
                    "MUJOCO_GL=egl and Mesa's EGL libraries."
                ) from error
            if played.outcome.last[0]:
                break
    imageio.mimsave(path, frames, fps=rate / skip, macro_block_size=2)
