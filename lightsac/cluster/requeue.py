"""What becomes of a run that a signal has stopped and saved: under SLURM, it may be queued again."""

import os
import re
import signal
import subprocess
from enum import Enum, auto

from lightsac.callbacks import StopOnSignal
from lightsac.core.errors import notice


class Cause(Enum):
    """SLURM sends the same SIGTERM for each of these."""

    REQUEUED = auto()  # by SLURM itself
    PREEMPTED = auto()  # with a grace time, in which a job that exits counts as failed and is not requeued
    TIME_LIMIT = auto()
    SIGNALLED = auto()  # the job as such goes on
    CANCELLED = auto()  # which a requeue would undo


def after_signal(stop: StopOnSignal) -> None:
    cause = _ask_slurm() if stop.received else None
    submitted = os.environ.get("SUBMITIT_EXECUTOR") == "slurm"
    only_sigterm = set(stop.received) == {signal.SIGTERM}
    if cause is Cause.PREEMPTED or (cause is Cause.SIGNALLED and submitted and only_sigterm):
        cause = Cause.REQUEUED if _scontrol("requeue") is not None else Cause.CANCELLED
    if cause is Cause.REQUEUED:
        notice("The run is saved, and SLURM will start it again.")
        if submitted:
            raise SystemExit(128 + signal.SIGTERM)  # submitit would take an exception for the job's last word
    elif cause is not Cause.CANCELLED:
        missed_warning = cause is Cause.TIME_LIMIT and submitted
        try:
            stop.pass_on([signal.SIGUSR1, signal.SIGUSR2] if missed_warning else stop.received)
        except RuntimeError as error:
            if "timed-out too many times" not in str(error):
                raise
            notice("The job is not requeued, as it has used up its time-outs. Raise hydra.launcher.max_num_timeout.")


def _ask_slurm() -> Cause | None:
    """None outside a job, or if the controller does not say."""
    job = dict(re.findall(r"(\w+)=(\S+)", _scontrol("show", "job") or ""))
    if not {"Restarts", "JobState", "Reason"} <= job.keys():
        return None
    if int(job["Restarts"]) > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return Cause.REQUEUED
    if job["JobState"] == "RUNNING":
        return Cause.SIGNALLED if job.get("PreemptTime", "None") == "None" else Cause.PREEMPTED
    return Cause.TIME_LIMIT if job["Reason"] == "TimeLimit" else Cause.CANCELLED


def _scontrol(*words: str) -> str | None:
    # One task of an array shares its id with the whole array, so tasks go by ARRAY_TASK.
    array, task = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
    if (job := f"{array}_{task}" if array else os.environ.get("SLURM_JOB_ID")) is None:
        return None
    try:
        done = subprocess.run(["scontrol", *words, job], stdout=subprocess.PIPE, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):  # as in a container without SLURM's commands
        return None
    return done.stdout
