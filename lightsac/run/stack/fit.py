"""Training one stack of jobs."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import torch

from lightsac.core import targets
from lightsac.core.errors import UserError
from lightsac.core.messages import activity
from lightsac.core.per_run import CannotStack
from lightsac.run import build, fit, process, resuming, summary
from lightsac.run.config import Config
from lightsac.run.job import check_launch
from lightsac.run.record import Record
from lightsac.run.stack.checkpoints import StackCheckpointIO
from lightsac.run.stack.groups import Job, differing, numbers_of, with_numbers
from lightsac.run.stack.trial import checked_axes
from lightsac.run.trainer import build_trainer


def fit_stack(stack: Sequence[Job | None]) -> None:
    """None keeps the place of a job that has diverged. A copy of the first of the others stands in for it."""
    jobs = [job for job in stack if job is not None]
    first = jobs[0]
    config, saved = first.config, first.saved
    with process.prepared(), targets.from_file(), ExitStack() as held:
        files = StackCheckpointIO()
        trainer = build_trainer(config, files)
        check_launch(config, first.launch, trainer.world_size)
        users = fit.Extras.of(config, first.launch)
        for job in jobs:
            held.enter_context(job.folder.locked())
            if job.version_on_disk() != job.version:
                raise CannotStack(f"another process has trained {job.folder.path} in the meantime")
        if saved:
            torch.set_num_threads(saved["threads"])
        configs = [job.config if job else _stand_in(first, place) for place, job in enumerate(stack)]
        parts = _checked_parts(configs, first)
        resuming.require_same_data(first.folder, saved and saved["run"]["dataset"], parts.about.dataset)
        records = []
        for member, own in zip(stack, configs, strict=True):
            about = replace(parts.about, group=build.group_of(own, parts.data))
            records.append(Record((member or first).folder, about, own, own.seed))
        recorder = fit.recorder_for(config, first.folder, records, saved)
        recorder.is_a_sweep, recorder.stand_ins = True, {place for place, job in enumerate(stack) if job is None}
        recorder.health.names = [record.folder.path.name for record in records]
        files.recorder, files.model, files.places = recorder, parts.model, _places(stack, configs)
        sweep_folder = os.path.dirname(config.run_dir)
        summary.say_opening(config.model_copy(update={"run_dir": sweep_folder}), parts, trainer, saved)
        fit.train(config, trainer, parts, recorder, users, first.launch.to_go_on, is_resumed=bool(saved))


def _checked_parts(configs: list[Config], first: Job) -> build.Parts:
    try:
        with activity("Preparing the task and the model"):
            parts = build.parts(first.config, 1, first.saved, jobs=configs)
        spec = parts.model.spec
        with activity("Checking that the jobs learn together what they would alone"):
            parts.model.run_axes = checked_axes(
                lambda run: build.model(configs[run], spec, configs[run].seed), len(configs), first.config.replay
            )
        return parts
    except CannotStack:
        raise
    except UserError as error:  # if a job alone is refused too, it then says so in full
        raise CannotStack(f"a stack was refused ({str(error).partition('. ')[0].rstrip('.')})") from error
    except Exception as error:  # a user's code can fail in any way on a setting that is no float
        sides = [repr(numbers_of(config)) for config in configs]
        raise CannotStack(f"a trial failed ({type(error).__name__}: {error})", sides) from error


def _stand_in(first: Job, place: int) -> Config:
    """With the absent job's numbers, since the others' rounding can depend on which settings differ."""
    assert first.stack is not None
    return with_numbers(first.config, first.stack["places"][place]["numbers"])


def _places(stack: Sequence[Job | None], configs: list[Config]) -> list[dict[str, object]]:
    numbers = [numbers_of(config) for config in configs]
    keys = differing(numbers)
    return [
        {"job": job.folder.path.name if job else None, "numbers": {key: own[key] for key in keys}}
        for job, own in zip(stack, numbers, strict=True)
    ]
