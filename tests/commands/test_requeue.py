"""SLURM's signals, replayed against submitit's own handlers. experiments/cluster/slurm.py uses a real SLURM."""

import os
import signal
from pathlib import Path

import pytest
from submitit.core.submission import process_job
from submitit.core.utils import DelayedSubmission, JobPaths
from submitit.helpers import Checkpointable

from lightsac.__main__ import dispatch, main
from lightsac.core.errors import RunEnded
from lightsac.core.signals import STOP_SIGNALS
from tests.helpers import MEDDLE, SAC, ends, results
from tests.tasks import Meddle

RUN = [*SAC, MEDDLE, "steps=30"]
# As `scontrol show job` of SLURM 22.05 printed them, right after the signal.
RUNNING = "JobState=RUNNING Reason=None Restarts=0 PreemptTime=None"
IN_GRACE_TIME = "JobState=RUNNING Reason=None Restarts=0 PreemptTime=2026-12-26T08:48:48"
REQUEUED = "JobState=COMPLETING Reason=None Restarts=1"
OUT_OF_TIME = "JobState=COMPLETING Reason=TimeLimit Restarts=0 PreemptTime=None"
CANCELLED = "JobState=COMPLETING Reason=None Restarts=0 PreemptTime=None"


@pytest.fixture
def slurm(monkeypatch, tmp_path):
    """Sets the job's state and the signals that come at step 25. Returns the file of requeued jobs."""
    for name, value in {"JOB_ID": "77", "NTASKS": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    before, step = {number: signal.getsignal(number) for number in [*STOP_SIGNALS, signal.SIGCONT]}, Meddle.step

    def prepare(state, *signals):
        def signalled(self, action):
            for name in signals if self.steps == 24 else ():
                signal.raise_signal(getattr(signal, f"SIG{name}"))
            return step(self, action)

        monkeypatch.setattr(Meddle, "step", signalled)
        Path("scontrol").write_text(f'#!/bin/sh\nif [ "$1" = show ]; then echo {state}; else echo $2 >> requeued; fi\n')
        Path("scontrol").chmod(0o755)
        Path("requeued").touch()
        return Path("requeued")

    yield prepare
    for number, handler in before.items():
        signal.signal(number, handler)


class Job(Checkpointable):
    def __call__(self):
        dispatch([*RUN, "run_dir=run"])


@pytest.mark.parametrize(
    ("state", "signals", "timeouts", "requeues", "comes_back"),
    [
        (RUNNING, ["USR2"], 1, 1, True),
        (RUNNING, ["TERM"], 0, 1, True),
        (RUNNING, ["USR2", "TERM"], 1, 1, True),
        (IN_GRACE_TIME, ["TERM"], 0, 1, True),
        (REQUEUED, ["USR2", "TERM"], 0, 0, True),
        (OUT_OF_TIME, ["TERM"], 1, 1, True),
        (RUNNING, ["USR2"], 0, 0, False),
        (CANCELLED, ["TERM"], 1, 0, False),
    ],
    ids=["warning", "SIGTERM", "both", "grace", "pre-empted", "no warning", "last time-out", "cancelled"],
)
def test_a_submitit_job_saves_and_is_requeued_once(state, signals, timeouts, requeues, comes_back, slurm, monkeypatch):
    requeued, paths = slurm(state, *signals), JobPaths("submitit", job_id="77", task_id=0)
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setenv("SUBMITIT_FOLDER", "submitit")
    paths.folder.mkdir()
    job = DelayedSubmission(Job())
    job.set_timeout(1, timeouts)  # a job of one minute always counts as timed out
    job.dump(paths.submitted_pickle)
    with pytest.raises(SystemExit if comes_back else RunEnded):
        process_job("submitit")
    assert results("run")["saved_step"] in (24, 25)
    assert requeued.read_text() == "77\n" * requeues
    assert paths.result_pickle.exists() != comes_back  # the launcher waits until there is one


def test_a_plain_job_that_is_preempted_comes_back_to_its_folder(slurm, capsys):
    requeued = slurm(IN_GRACE_TIME, "TERM")
    assert "SLURM will start it again" in ends(capsys, 143, *RUN)
    slurm(RUNNING)
    main(RUN)
    assert requeued.read_text() == "77\n" and "going on after 5 updates" in capsys.readouterr().out
