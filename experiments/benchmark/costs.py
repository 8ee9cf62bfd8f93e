"""What the loop, starting, a large replay and priorities cost, and what workers gain. Run it on a quiet machine."""

import contextlib
import csv
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from process import Process, steps_needed, take_turns, warmed_up
from results import ratio_quartiles

import lightsac
from lightsac.__main__ import main
from lightsac.engine.compiled import CompiledUpdate

SMALL = "env=hopper net.hidden=[64,64] learning_starts=300 eval.episodes=0"
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Slow(gym.Wrapper):
    """A simulator that waits 20 ms for something else, as a robot or a remote engine does."""

    def step(self, action: Any) -> Any:
        time.sleep(0.02)
        return super().step(action)


def hopper_sized(rows: int) -> lightsac.Log:
    rng, last = np.random.default_rng(0), np.arange(rows) % 1000 == 999
    states, actions = rng.random((rows + 1, 11), np.float32), rng.random((rows, 3), np.float32)
    spaces = gym.spaces.Box(0, 1, (11,)), gym.spaces.Box(0, 1, (3,))
    return lightsac.Log("random", "file", *spaces, states[:-1], actions, actions[:, 0], states[1:], last, last)


def arguments(settings: str, folder: str | Path) -> list[str]:
    return ["algo=sac", "trainer.accelerator=cpu", *settings.split(), f"run_dir={folder}"]


def overhead() -> None:
    """Where a step of small SAC goes."""
    parts = {
        "the update": (CompiledUpdate, "__call__"),
        "acting and storing": (lightsac.ReplayDataModule, "collect"),
        "the simulator": (HopperEnv, "step"),
        "sampling": (lightsac.ReplayDataModule, "sample"),
    }
    spans: dict[str, list[tuple[float, float]]] = {name: [] for name in parts}

    def timed(function: Callable[..., Any], name: str) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            start, result = time.perf_counter(), function(*args, **kwargs)
            spans[name].append((start, time.perf_counter()))
            return result

        return wrapper

    with contextlib.ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        for name, (owner, method) in parts.items():
            stack.enter_context(mock.patch.object(owner, method, timed(getattr(owner, method), name)))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        main(arguments(f"{SMALL} steps=2400 compile=true", folder))
    costs = {name: sum(end - start for start, end in found[-2000:]) / 2 for name, found in spans.items()}
    costs["acting and storing"] -= costs["the simulator"]
    whole = (spans["the update"][-1][1] - spans["the update"][-2001][1]) / 2
    costs["Lightning, callbacks and logging"] = whole - sum(costs.values())
    print(f"{whole:.2f} ms a step:", ", ".join(f"{name} {cost:.2f}" for name, cost in costs.items()))


def start_up() -> None:
    """From the command to its first update, and what a mistyped key and the help take."""

    def seconds(words: list[str], cache: str, until: Path | None = None) -> float:
        variables, began = os.environ | {"LIGHTSAC_CACHE": cache}, time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "lightsac", *words], env=variables, **QUIET) as process:
            while process.poll() is None and not (until and until.exists() and until.read_text().count("\n") > 1):
                time.sleep(0.01)
            return time.perf_counter() - began

    for hidden in (64, 256):
        with tempfile.TemporaryDirectory() as scratch:
            for name, compiled in {"eager": "false", "cold cache": "true", "warm cache": "true"}.items():
                folder, size = Path(scratch, name[:4]), f"net.hidden=[{hidden},{hidden}]"
                words = arguments(f"{SMALL} {size} steps=302 log.every=301 compile={compiled}", folder)
                print(f"SAC {hidden} x 2, {name}: {seconds(words, scratch, folder / 'metrics.csv'):.1f} s")
    for words in (["--help"], ["algo=cql", "data=hopper-medium", "algo.gama=0.9"]):
        print(f"{' '.join(words)}: {statistics.median(seconds(words, '') for _ in range(5)):.2f} s")


def compare(cases: dict[str, str], warm_up: int, window: int, rounds: int) -> None:
    shared = f"steps={steps_needed(warm_up, window, rounds)} log.every={window} eval.every=1e6"
    cores = sorted(os.sched_getaffinity(0))

    def start(settings: str, folder: Path) -> Process:
        command = [sys.executable, "-m", "lightsac", *arguments(f"{shared} {settings}", folder)]
        return Process(command, {"OMP_NUM_THREADS": "1"}, cores, folder / "metrics.csv", folder.with_suffix(".log"))

    with tempfile.TemporaryDirectory() as scratch:
        starting = (start(settings, Path(scratch, str(index))) for index, settings in enumerate(cases.values()))
        with warmed_up(starting, warm_up) as processes:
            timings = take_turns(processes, warm_up, window, rounds)
    for name, times in zip(cases, timings, strict=True):
        low, ratio, high = ratio_quartiles(times, timings[0])
        print(f"{name}: {statistics.median(times):.2f} ms a step, {ratio:.2f} [{low:.2f}, {high:.2f}] times the first")


def replay() -> None:
    log = "data._target_=costs.hopper_sized compile=true data.holdout=0 data.rows="
    cases = {"1M rows": f"{log}1e6", "10M rows": f"{log}1e7", "1M prioritised": f"{log}1e6 replay.prioritized=true"}
    compare(cases, warm_up=50, window=50, rounds=20)


def workers() -> None:
    slow = "env=pendulum env.wrappers=[{_target_:costs.Slow}] eval.episodes=1"
    slow += " net.hidden=[64,64] algo.steps_per_update=4 learning_starts=256 replay.prioritized=true"
    # Workers would act on while their learner is paused, so these take no turns.
    for name, settings in {"no workers": "steps=800", "4 workers": "steps=3000 workers=4"}.items():
        with tempfile.TemporaryDirectory() as folder:
            with contextlib.redirect_stdout(io.StringIO()):
                main(arguments(f"{slow} log.every=400 {settings}", folder))
            with Path(folder, "metrics.csv").open() as file:
                rates = [float(row["speed/steps_per_second"]) for row in csv.DictReader(file)]
        print(f"{name}: {statistics.median(rates[1:]):.0f} steps a second")


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")])
    for measure in (overhead, start_up, replay, workers):
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measure()
