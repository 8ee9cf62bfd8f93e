"""Time out, pre-empt and cancel jobs on a real SLURM, and compare them with runs that were left alone.

Needs root, Debian's slurmctld, slurmd and slurm-client, and the submitit extra. It takes about ten minutes.
"""

import argparse
import os
import re
import shlex
import tempfile
from functools import cache
from pathlib import Path
from subprocess import Popen

import slurm_daemons
from common import (
    LIGHTSAC,
    PYTHON,
    SETTINGS,
    enter_a_network_of_its_own,
    finish,
    is_learning,
    output,
    require_the_same,
    start,
    wait_for,
)

SUBMITIT = "hydra/launcher=submitit_slurm hydra.launcher.cpus_per_task=1"
SLOW = {"SLOW": "1"}


def sweep(name: str, seeds: str, launcher: str) -> Popen[str]:
    return start(f"{LIGHTSAC} seed={seeds} run_dir={name} {SUBMITIT} {launcher} -m", env=os.environ | SLOW)


def jobs(name: str) -> list[Path]:
    return sorted(file.parent for file in Path(name).glob("*/config.yaml"))


@cache
def left_alone() -> list[Path]:
    finish(start(f"{LIGHTSAC} seed=0,1 run_dir=alone -m"))
    return jobs("alone")


@cache
def left_alone_on_two_devices() -> Path:
    finish(start(f"{LIGHTSAC} trainer.devices=2 run_dir=alone-ddp"))
    return Path("alone-ddp")


def submit(options: str, command: str) -> str:
    return output(f"sbatch --parsable --open-mode=append --export=ALL,SLOW=1 {options} --wrap {shlex.quote(command)}")


def preempt() -> None:
    submit("--partition=urgent --cpus-per-task=2", "true")


def all_requeued_jobs_end() -> None:
    """SLURM would leave a requeued job waiting for two minutes."""

    def hurry() -> bool:
        for job in re.findall(r"(\S+) BeginTime", queue := output("squeue -h -r -o '%i %r'")):
            output(f"scontrol update JobId={job} StartTime=now", check=False)
        return not queue

    wait_for(hurry)


def resumed_after(logs: list[Path]) -> str:
    found = re.findall(r"going on after ([\d,]+) updates", "".join(log.read_text() for log in logs))
    assert found, "no job was resumed"
    return f"resumed after {' and '.join(found)} updates, with the same weights and metrics"


def ends_as_if_left_alone(name: str, launcher: Popen[str], count: int) -> str:
    all_requeued_jobs_end()
    finish(launcher)
    for run, alone in zip(jobs(name), left_alone()[:count], strict=True):
        require_the_same(run, alone)
    return resumed_after(list(Path(name).glob(".submitit/*/*.out")))


def timeout() -> str:
    """Both jobs of a sweep get SLURM's warning of their time limit."""
    limits = "hydra.launcher.timeout_min=4 hydra.launcher.signal_delay_s=60 hydra.launcher.max_num_timeout=1"
    launcher = sweep("timeout", "0,1", limits)
    left_alone()
    wait_for(lambda: len(jobs("timeout")) == 2 or launcher.poll())
    return ends_as_if_left_alone("timeout", launcher, 2)


def preemption() -> str:
    """One sweep's job is pre-empted at once, and another's with a grace time."""
    launchers = {name: sweep(name, "0", f"hydra.launcher.partition={name}") for name in ("low", "graceful")}
    wait_for(lambda: all(any(map(is_learning, jobs(name))) or x.poll() for name, x in launchers.items()))
    preempt()
    return "; ".join(ends_as_if_left_alone(name, launcher, 1) for name, launcher in launchers.items())


def cancel() -> str:
    """A cancelled job saves, and stays cancelled."""
    launcher = sweep("cancelled", "0", "")
    wait_for(lambda: any(map(is_learning, jobs("cancelled"))) or launcher.poll())
    output(f"scancel {(job := output('squeue -h -o %i'))}")
    assert "and saved (SIGTERM)" in finish(launcher, 143)
    wait_for(lambda: output(f"squeue -h -t all -j {job} -o %T") != "COMPLETING")
    assert output(f"squeue -h -t all -j {job} -o %T") == "CANCELLED"
    return "saved, and not requeued"


def srun() -> str:
    """A plain batch job with two DDP tasks and no run_dir is pre-empted with a grace time."""
    job = submit("--partition=graceful --nodes=1 --ntasks-per-node=2", f"srun {LIGHTSAC} trainer.devices=2")
    (run,) = wait_for(lambda: [*filter(is_learning, Path().glob(f"runs/slurm-{job}-*"))])
    preempt()
    all_requeued_jobs_end()
    require_the_same(run, left_alone_on_two_devices())
    return resumed_after([Path(f"slurm-{job}.out")])


def torchrun() -> str:
    """One SLURM task runs torchrun with two processes, and is pre-empted."""
    command = f"srun {PYTHON} -m torch.distributed.run --nproc-per-node 2 -m lightsac {SETTINGS} trainer.devices=2"
    job = submit("--ntasks=1 --cpus-per-task=2", command)
    (run,) = wait_for(lambda: [*filter(is_learning, Path().glob(f"runs/slurm-{job}-*"))])
    preempt()
    all_requeued_jobs_end()
    require_the_same(run, left_alone_on_two_devices())
    return resumed_after([Path(f"slurm-{job}.out")])


def main() -> None:
    cases = {case.__name__: case for case in (timeout, preemption, cancel, srun, torchrun)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    options = parser.parse_args()
    enter_a_network_of_its_own()
    os.chdir(folder := tempfile.mkdtemp(prefix="lightsac-slurm-"))
    print(f"Logs and runs are kept in {folder}", flush=True)
    with slurm_daemons.running(Path(folder, "slurm")):
        print(output("sinfo --version"), flush=True)
        for name in options.only:
            print(f"{name}: {cases[name]()}", flush=True)


if __name__ == "__main__":
    main()
