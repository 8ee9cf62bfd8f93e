"""End six kinds of run 200 times at random moments, and compare each with a twin that was left alone.

A run is ended by SIGKILL, by SIGKILL inside a checkpoint's write, by SIGTERM, or by its environment, which raises or
gives NaN. The same command then goes on. Each attempt is a fresh process, forked from one that has only imported.
"""

import argparse
import csv
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import gymnasium as gym
import lightning
import torch

from lightsac.__main__ import main as lightsac_main

SHARED = "net.hidden=[16] algo.batch_size=32 log.every=7 eval.every=100 eval.episodes=1 checkpoint.every=10"
ENV = "env.kwargs.max_episode_steps=60 env.wrappers=[{_target_:kill_and_resume.Faulty}]"
ONLINE = f"{ENV} learning_starts=100 algo.normalize_observations=true"
KINDS = {
    "online": f"algo=sac env=hopper {ONLINE} replay.prioritized=true replay.capacity=500 algo.n_step=3 env.count=2",
    "offline": f"algo=cql data=local/pendulum-random env=pendulum {ENV} algo.bc_steps=300 trainer.precision=64-true",
    "ppo": f"algo=ppo env=hopper {ENV} algo.rollout=64 algo.lr_decay=linear",
    "recurrent": f"algo=sac env=pendulum {ONLINE} net=lstm net.memory_size=8 net.burn_in=2 net.unroll=2",
    "compiled": f"algo=sac env=hopper {ONLINE} compile=true",
    "seeds": f"algo=demme env=pendulum {ONLINE} seeds=[0,1]",
}
ENDINGS = ("SIGKILL", "SIGKILL in a write", "SIGTERM", "an exception", "a NaN observation", "a NaN reward")
STEPS_PER_ENDING = 40
fault: dict[str, Any] = {}  # of this process: what the environment does wrong, and after how many more steps


class Faulty(gym.Wrapper):
    def step(self, action: Any) -> Any:
        observation, reward, *rest = super().step(action)
        fault["steps"] = fault.get("steps", -1) - 1
        if fault["steps"] != 0:
            return observation, reward, *rest
        if fault["ending"] == "an exception":
            raise RuntimeError("the simulator broke")
        nan = float("nan")
        return (observation * nan, reward, *rest) if "observation" in fault["ending"] else (observation, nan, *rest)


class Started(lightning.Callback):
    """The moment is counted from here, so that the endings fall into training and not into the start-up."""

    def on_train_batch_end(self, *_: Any) -> None:
        if started := fault.pop("started", None):
            fault["steps"] = fault.pop("after", -1)
            started.set()


def attempt(command: list[str], planned: dict[str, Any], log: Path) -> None:
    import kill_and_resume  # the module that the config names, which is not __main__

    kill_and_resume.fault.update(planned)
    sys.stdout = sys.stderr = log.open("a", buffering=1)
    lightsac_main(command)


def run(kind: str, folder: Path, steps: int, ending: str | None = None, share: float = 0.0) -> int | None:
    """Returns the exit status. `share` places the ending within the next `STEPS_PER_ENDING` steps."""
    command = [*f"{KINDS[kind]} {SHARED} steps={steps}".split(), f"run_dir={folder}"]
    command.append("callbacks.started._target_=kill_and_resume.Started")
    context = multiprocessing.get_context("fork")
    planned = {"started": (started := context.Event()), "ending": ending}
    if ending and not ending.startswith("SIG"):
        planned["after"] = 1 + int(share * STEPS_PER_ENDING)
    process = context.Process(target=attempt, args=(command, planned, folder.with_suffix(".log")))
    process.start()
    if ending and ending.startswith("SIG"):
        while process.is_alive() and not started.wait(0.05):
            pass
        metrics = next(folder.rglob("metrics.csv"), None)
        target = rows_in(metrics) + int(share * STEPS_PER_ENDING / 7)
        while process.is_alive() and rows_in(metrics) < target:
            time.sleep(0.002)
        time.sleep(share * 1000 % 1 / 50)
        partial, began = folder / "checkpoints/.last.ckpt.partial", time.time()
        while "write" in ending and process.is_alive() and not written_since(partial, began):
            time.sleep(0.0002)
        os.kill(process.pid, signal.SIGTERM if ending == "SIGTERM" else signal.SIGKILL)
    process.join()
    return process.exitcode


def rows_in(metrics: Path | None) -> float:
    return metrics.read_bytes().count(b"\n") if metrics else float("inf")


def written_since(file: Path, moment: float) -> bool:
    try:
        return file.stat().st_mtime > moment
    except FileNotFoundError:
        return False


def outcome(folder: Path) -> tuple[dict[str, torch.Tensor], list[dict[str, str]]]:
    rows = []
    for path in sorted(folder.rglob("metrics.csv")):
        with path.open() as file:
            rows += [{k: v for k, v in row.items() if v and not k.startswith("speed/")} for row in csv.DictReader(file)]
    return torch.load(folder / "checkpoints/last.ckpt", weights_only=True)["state_dict"], rows


def compare(kind: str, count: int, scratch: Path, rng: random.Random) -> None:
    ended, whole, steps = scratch / f"{kind}-ended", scratch / f"{kind}-whole", 200 + STEPS_PER_ENDING * count
    assert run(kind, whole, steps) == 0, whole.with_suffix(".log").read_text()
    endings = [rng.choice(ENDINGS) for _ in range(count)]
    for ending in endings:
        status = run(kind, ended, steps, ending, rng.random())
        assert status == {"SIGT": 143, "SIGK": -9}.get(ending[:4], 1), ended.with_suffix(".log").read_text()
    assert run(kind, ended, steps) == 0, ended.with_suffix(".log").read_text()
    assert "not compiled" not in ended.with_suffix(".log").read_text()
    (weights, rows), (expected_weights, expected_rows) = outcome(ended), outcome(whole)
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
    assert rows == expected_rows
    counted = ", ".join(f"{times} by {ending}" for ending, times in sorted(Counter(endings).items()))
    print(f"{kind}: ended {counted}. The same weights, and the same {len(rows)} rows of metrics.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # a pool of threads would not survive the fork
    import matplotlib.figure  # noqa: F401 (each attempt would import these anew)
    import torch._inductor.compile_fx as _  # noqa: F401

    import lightsac.commands.train
    import lightsac.run.job  # noqa: F401

    with tempfile.TemporaryDirectory() as scratch:
        for index, kind in enumerate(arguments.only):
            count = len(range(index, arguments.kills, len(arguments.only)))
            compare(kind, count, Path(scratch), random.Random(f"{arguments.seed} {kind}"))


if __name__ == "__main__":
    main()
