"""What the cluster experiments share: a small run, a network of their own, and the comparison of two runs."""

import atexit
import csv
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PYTHON = shlex.quote(sys.executable)
SETTINGS = (
    "algo=sac env=pendulum net.hidden=[16] algo.batch_size=32 algo.steps_per_update=5 learning_starts=50 steps=500 "
    "log.every=20 eval.every=300 eval.episodes=1 trainer.accelerator=cpu 'env.wrappers=[{_target_:slow.Slow}]'"
)
LIGHTSAC = f"{PYTHON} -m lightsac {SETTINGS}"


def enter_a_network_of_its_own() -> None:
    """Starts this script again in a new network namespace, which reaches nothing and which nothing reaches."""
    if "IN_OWN_NETWORK" not in os.environ:
        paths = [str(Path(__file__).parent.absolute()), *filter(None, [os.environ.get("PYTHONPATH")])]
        os.environ |= {"IN_OWN_NETWORK": "1", "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(paths)}
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv])
    output("ip link set lo up")
    output("ip address add 127.0.0.2/8 dev lo")  # with 127.0.0.1 alone, getaddrinfo finds no IPv4 for SLURM


def output(command: str, check: bool = True) -> str:
    done = subprocess.run(shlex.split(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert not (check and done.returncode), f"{command}\n{done.stdout}"
    return done.stdout.strip()


def start(command: str, **options: Any) -> subprocess.Popen[str]:
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen(shlex.split(command), **options)
    atexit.register(process.kill)
    return process


def finish(process: subprocess.Popen[str], status: int = 0) -> str:
    try:
        said = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == status, f"status {process.returncode}\n{said}"
    return said


def wait_for(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 900
    while not (found := condition()):
        assert time.monotonic() < deadline, "nothing happened for 15 minutes"
        time.sleep(1)
    return found


def metrics(run: Path) -> list[dict[str, str]]:
    """Without the timings."""
    if not (run / "metrics.csv").exists():
        return []
    with (run / "metrics.csv").open() as file:
        return [{k: x for k, x in row.items() if x and not k.startswith("speed/")} for row in csv.DictReader(file)]


def is_learning(run: Path) -> bool:
    return any("critic/loss" in row for row in metrics(run))


def require_the_same(run: Path, uninterrupted: Path) -> None:
    import torch  # late, as the script starts twice

    weights = (torch.load(x / "checkpoints/last.ckpt", weights_only=True)["state_dict"] for x in (run, uninterrupted))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert metrics(run) == metrics(uninterrupted)
