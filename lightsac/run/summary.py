"""The first and last lines that a run says."""

from pathlib import Path
from typing import Any

import torch
from lightning import Trainer

from lightsac.core.errors import notice
from lightsac.core.messages import say
from lightsac.core.results import Results
from lightsac.core.text import amount, listed
from lightsac.envs.episodes import describe_scores
from lightsac.loop.online import ReplayDataModule
from lightsac.run.build import Parts
from lightsac.run.config import Config

SCORES = ("return_mean", "return_std", "normalized_score", "success_rate")


def say_opening(config: Config, parts: Parts, trainer: Trainer, saved: dict[str, Any] | None) -> None:
    data, task, device = parts.data, parts.about.task, trainer.strategy.root_device
    threads = f", threads: {torch.get_num_threads()}" if device.type == "cpu" else ""
    processes = f" × {trainer.world_size}" if trainer.world_size > 1 else ""
    seeds = ", ".join(map(str, dict.fromkeys(data.seeds)))  # the jobs of a stack may share one
    lines = {
        "algorithm": f"{parts.about.algo}, {config.steps:,} {data.unit}, seed {seeds}",
        "task": task.name if task else "no environment",
        "images": data.spec.describe_observations() if data.spec.images else "",
        "dataset": _dataset(parts),
        "device": f"{device}{processes}, {trainer.precision}{threads}",
        "folder": config.run_dir + (f" (going on after {saved['updates']:,} updates)" if saved else ""),
        "chosen": _assignments(config.chosen),
        "keeping": _assignments(config.kept),
    }
    say("\n".join(f"{name:<10} {text}" for name, text in lines.items() if text))
    if isinstance(data, ReplayDataModule) and config.steps < (first := data.first_update_at(parts.model)):
        sampling = parts.model.sampling
        waits_for = "algo.batch_size" if sampling.batch_size > data.random_steps(parts.model) else "learning_starts"
        notice(
            f"The first update comes at step {first:,}, so this run makes none. "
            f"Raise steps, or lower {'algo.rollout' if sampling.rollout else waits_for}."
        )
    if task and task.aids:
        notice(f"{' and '.join(task.aids)} aid learning only. Returns are the task's own.")
    cloning = config.algo.get("bc_steps", 0) - parts.model.clock.inherited
    if not config.acts and config.steps <= cloning:
        notice(f"The policy only clones the data for {cloning:,} updates. To go beyond it, lower algo.bc_steps.")


def say_already_finished(config: Config) -> None:
    settings = f", with its stored {_assignments(config.kept)}" if config.kept else ""
    say(f"{config.run_dir} is already finished{settings}. Raise steps to go on.")


def say_ending(results: dict[Path, Results], kept: bool = True) -> None:
    for path, found in results.items():
        if found.status != "finished":
            continue
        scores = {f"eval/{name}": getattr(found, name) for name in SCORES}
        scores |= {f"holdout/{name}": value for name, value in found.holdout or ()}
        text = describe_scores({name: value for name, value in scores.items() if value is not None})
        if found.dataset and found.env and found.normalized_score is None:
            text += f" (no normalised score: {found.normalized_score_note or 'no reference returns'})"
        if found.ended_by:
            text += f" (ended by {found.ended_by})"
        topic = found.dataset.id if found.dataset else found.env
        say(f"Finished {found.algo} on {topic}, {found.steps:,} {found.step_unit}: {text}")
        say(f"Saved in {path}" if kept else "Nothing is kept of a trial run.")


def _assignments(values: dict[str, Any]) -> str:
    return listed([f"{key}={value}" for key, value in values.items()], 20)


def _dataset(parts: Parts) -> str:
    if (data := parts.data.dataset) is None:
        return ""
    held_out = int(getattr(parts.data, "held_out_episodes", data.held_out(0)).sum())
    return (
        f"{data.log.id}: {len(data.log):,} steps, {data.episodes:,} episodes"
        f"{f' ({held_out:,} held out)' if held_out else ''}, mean return {amount(data.return_mean)}"
    )
