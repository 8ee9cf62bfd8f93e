"""Which jobs may train together, as far as their configs and their folders tell."""

import json
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lightsac.core.errors import UserError
from lightsac.core.keys import flatten, is_under
from lightsac.run import resuming
from lightsac.run.config import Config
from lightsac.run.folder import RunFolder
from lightsac.run.launch import Launch

OWN_KEYS = ("seed", "run_dir", "wandb")  # which only a job's own record reads
Item = TypeVar("Item")


@dataclass(eq=False)
class Job:
    config: Config
    launch: Launch
    saved: dict[str, Any] | None = field(default=None, init=False)
    version: tuple[int, int] | None = field(default=None, init=False)  # of the checkpoint that `saved` describes

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.config.run_dir)

    @property
    def stack(self) -> dict[str, Any] | None:
        """The one that it was last saved in: all of its `places`, and this job's own `place`."""
        return self.saved["run"].get("stack") if self.saved else None

    def version_on_disk(self) -> tuple[int, int] | None:
        if not self.folder.last.exists():
            return None
        status = self.folder.last.stat()
        return status.st_ino, status.st_mtime_ns

    def has_work_left(self) -> bool:
        """Reads its folder. Whatever is wrong there is said when the job runs by itself."""
        try:
            self.version = self.version_on_disk()
            if resuming.is_finished(self.config, self.launch, self.folder, [self.folder]):
                return False
            self.saved = resuming.saved_state(self.folder)
        except UserError:
            return False
        return True


def why_alone(job: Job) -> str | None:
    config, trainer = job.config, job.config.trainer
    reasons = {
        f"{config.algo['name']} cannot be stacked": "seeds" not in config.algorithm.supports,
        "seeds=[...] is a stack of its own. Sweep over seed instead": config.seeds,
        "a callback would act on the whole stack": any(config.callbacks.values()),
        "a Lightning logger would get the whole stack": any(not isinstance(x, str) for x in config.loggers),
        "workers act for one policy": config.workers,
        "trainer.fast_dev_run tries one job": trainer.get("fast_dev_run"),
        "with 16-mixed, one job's overflow would skip every job's step": trainer.get("precision") == "16-mixed",
        "trainer.detect_anomaly would end the whole stack": trainer.get("detect_anomaly"),
        "it has trained alone so far, and so resumes exactly": job.saved and not job.stack,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def numbers_of(config: Config) -> dict[str, float]:
    """The settings that may differ within a stack."""
    settings = flatten({"algo": config.algo, "rewards": config.rewards})
    return {key: x for key, x in settings.items() if isinstance(x, float) and "optimizer." not in key}


def with_numbers(config: Config, numbers: dict[str, float]) -> Config:
    sections = json.loads(json.dumps({"algo": config.algo, "rewards": config.rewards}))
    for key, value in numbers.items():
        *parents, name = key.split(".")
        section = sections
        for parent in parents:
            section = section[parent]
        section[name] = value
    return config.model_copy(update=sections)


def shared_settings(config: Config) -> dict[str, str]:
    """What all jobs of a stack have in common."""
    numbers, settings = numbers_of(config), flatten(config.model_dump(mode="json"))
    return {
        key: "a number" if key in numbers else repr(x) for key, x in settings.items() if not is_under(key, OWN_KEYS)
    }


def differing(settings: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for own in settings for key in own)
    return [key for key in keys if len({own.get(key) for own in settings}) > 1]


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def stacks_of(jobs: Sequence[Job], largest: int) -> list[list[Job | None]]:
    """Jobs that have begun go on with those that they were saved with, in the same places, since rounding may depend on
    a stack's size. So the place of one that has diverged stays, as None."""
    stacks: list[list[Job | None]] = []
    for group in grouped(jobs, _likeness):
        stack = group[0].stack
        if stack is None:
            size = math.ceil(len(group) / math.ceil(len(group) / largest))
            stacks += [list(group[start : start + size]) for start in range(0, len(group), size)]
            continue
        by_place = {job.stack["place"]: job for job in group if job.stack}
        wanted = [index for index, place in enumerate(stack["places"]) if not place["failed"]]
        if sorted(by_place) == wanted and len(group) == len(wanted):
            stacks.append([by_place.get(index) for index in range(len(stack["places"]))])
        else:
            stacks.append(list(group))
    return stacks


def _likeness(job: Job) -> str:
    begun = job.saved and job.stack and [job.stack["places"], job.saved["updates"], job.stack["step"]]
    return json.dumps([shared_settings(job.config), begun], sort_keys=True)
