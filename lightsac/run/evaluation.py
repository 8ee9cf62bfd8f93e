"""Scoring and filming a saved policy."""

import itertools
import os
from pathlib import Path
from typing import Any

from lightsac.core.errors import UserError
from lightsac.envs.factory import EnvFactory
from lightsac.loop import scoring
from lightsac.policy.trained import TrainedPolicy
from lightsac.run import video as videos
from lightsac.run.saved_run import SavedRun
from lightsac.settings.options import parse
from lightsac.settings.run import EvalSettings

SIGNATURE = b"\0\0\0\x10freelightsac"  # an MP4 box that players skip


def evaluate(
    run: SavedRun,
    env: Any = None,
    settings: dict[str, Any] | None = None,
    seed: int | None = None,
    video: bool | str | os.PathLike = False,
    own_task: EnvFactory | None = None,
) -> dict[str, Any]:
    """`env` changes the run's task, and `settings` its `eval.` keys. `own_task` is one that no file can describe."""
    stored = run.about["config"]["eval"] if run.about else {}
    usual = {"episodes": stored.get("episodes") or EvalSettings().episodes}
    usual["max_steps"] = stored.get("max_steps", EvalSettings().max_steps)
    if unknown := (settings or {}).keys() - usual.keys():
        raise UserError(f"eval.{min(unknown)} has no effect on a saved policy. Use eval.episodes or eval.max_steps.")
    chosen = parse(EvalSettings, usual | (settings or {}), "eval")
    if not chosen.episodes:
        raise UserError("An evaluation needs at least one episode.")
    seed = run.about.get("seed", 0) if seed is None else seed
    if env is not None and own_task is None and not run.about.get("task"):  # it has the keys of its log
        env = scoring.changed_task(None, env)
        run = run.named_as(env.spec)
    evaluation = run.evaluation(env, own_task)
    assert evaluation.task is not None
    found: dict[str, Any] = {"env": evaluation.task.name, "normalized_score": None}
    if video:  # first, because the renderer is chosen when it is first used
        source = Path(run.path).expanduser()
        path = default_video(source if source.is_dir() else source.parent) if video is True else Path(video)
        found["video"] = str(film(evaluation.task, run.policy, seed, path))
    score = scoring.score(run.policy, evaluation, seed, chosen)
    return found | score.summary | {"returns": score.returns, "reset_seeds": score.reset_seeds}


def film(task: EnvFactory, policy: TrainedPolicy, seed: int, path: Path) -> Path:
    if path.suffix != ".mp4" or not path.parent.is_dir():
        raise UserError(f"The video {path} must end in .mp4, in a folder that exists.")
    videos.film(task, policy, seed, path)
    with path.open("ab") as file:
        file.write(SIGNATURE)
    return path


def default_video(folder: Path) -> Path:
    """video.mp4, unless that is someone else's."""
    names = itertools.chain(["video.mp4"], (f"video-{number}.mp4" for number in itertools.count(2)))
    paths = (folder / name for name in names)
    return next(path for path in paths if not path.exists() or path.read_bytes().endswith(SIGNATURE))
