"""The order of work: each job's stack trains when its first job comes up, and falls apart if it must."""

import gc
from collections.abc import Sequence

from lightsac.core.errors import RunEnded, notice
from lightsac.core.messages import activity, say
from lightsac.core.per_run import CannotStack
from lightsac.core.text import listed
from lightsac.run import job as one_run
from lightsac.run.stack import groups
from lightsac.run.stack.fit import fit_stack
from lightsac.run.stack.groups import Job

Stack = list[Job | None]


class StackedSweep:
    def __init__(self, jobs: Sequence[Job], largest: int) -> None:
        self.largest = largest
        self.alone: dict[Job, str] = {}  # with the reason
        self.ended: dict[Job, RunEnded | None] = {}  # in a stack, and what stopped it early
        first_in_folder = [same[0] for same in groups.grouped(jobs, lambda job: job.config.run_dir)]
        self.waiting = self._plan(first_in_folder, "no other job differs from it only in seeds and numbers")

    def run(self, job: Job) -> float:
        """Returns its score."""
        while stack := next((stack for stack in self.waiting if job in stack), None):
            self.waiting.remove(stack)
            self._train(stack)
            gc.collect()  # a Trainer, its model and its replay buffer refer to each other
        if job not in self.ended:
            if job in self.alone:
                say(f"It runs by itself, because {self.alone[job]}.")
            return one_run.run(job.config, job.launch)
        if (ending := self.ended[job]) is not None:
            raise ending
        return one_run.outcome([job.folder])

    def _plan(self, jobs: Sequence[Job], why_left_over: str) -> list[Stack]:
        with activity("Grouping the jobs"):
            unfinished = [job for job in jobs if job.has_work_left()]
        self.alone |= {job: reason for job in unfinished if (reason := groups.why_alone(job))}
        candidates = [job for job in unfinished if job not in self.alone]
        if keys := groups.differing([groups.shared_settings(job.config) for job in candidates]):
            chosen = [key.removeprefix("choices.") for key in keys if key.startswith("choices.")]
            say(f"The jobs differ in {listed(chosen or keys, 5)}, which those of one stack must share.")
        stacks = groups.stacks_of(candidates, self.largest)
        for job in (stack[0] for stack in stacks if len(stack) == 1):
            assert job is not None
            self.alone[job] = "no other job of its stack goes on from the same step" if job.stack else why_left_over
        return [stack for stack in stacks if len(stack) > 1]

    def _train(self, stack: Stack) -> None:
        jobs = [job for job in stack if job is not None]
        _say_who_trains(stack, jobs)
        try:
            fit_stack(stack)
        except CannotStack as error:
            self._fall_apart(stack, error)
        except RunEnded as ending:
            if ending.__cause__ is None:  # a signal, or trainer.max_time
                self.ended |= dict.fromkeys(jobs, RunEnded(ending.message, ending.exit_status))
            else:
                self._fall_apart(stack, CannotStack(f"the stack stopped ({ending.__cause__})"))
        except Exception as error:  # one job's environment may have raised it, and the others must not pay for that
            self._fall_apart(stack, CannotStack(f"the stack failed ({type(error).__name__}: {error})"))
        else:
            self.ended |= dict.fromkeys(jobs)

    def _fall_apart(self, stack: Stack, error: CannotStack) -> None:
        sides = dict(zip(stack, error.sides or (), strict=False))
        jobs = [job for job in stack if job is not None]
        parts = groups.grouped(jobs, sides.get)
        if len(parts) == 1:
            parts = [[job] for job in jobs]
        how = "in turn" if len(parts) == len(jobs) else f"in {len(parts)} groups"
        notice(f"These {len(jobs)} jobs cannot train together, because {error}. They go on {how}.")
        _say_what_is_lost(jobs)
        for part in parts:
            if len(part) > 1:
                self.waiting += self._plan(part, str(error))
            else:
                self.alone[part[0]] = str(error)


def _say_who_trains(stack: Stack, jobs: list[Job]) -> None:
    keys = groups.differing([groups.numbers_of(job.config) | {"seed": job.config.seed} for job in jobs])
    differences = f", and differ in {listed(keys, 8)}" if keys else ""
    say(f"{len(jobs)} jobs train together{differences}:" + "".join(f"\n  {job.folder.path.name}" for job in jobs))
    before = jobs[0].stack
    if before and len(before["places"]) != len(stack):
        notice(f"They were saved in a stack of {len(before['places'])}. From here they match it up to rounding.")


def _say_what_is_lost(jobs: list[Job]) -> None:
    found = [results for job in jobs if (results := job.folder.read_results())]
    if lost := [results for results in found if results.status != "failed" and results.steps > results.saved_step]:
        notice(f"Steps {lost[0].saved_step:,} to {lost[0].steps:,} could not be saved, and are made again.")
