"""Running one case's contenders, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cases import (
    ACTIONS_PER_PROPOSAL,
    BATCH,
    CASES,
    FIRST_RELEASE,
    LEARNING_STARTS,
    PPO_EPOCHS,
    PPO_ROLLOUT,
    Case,
    Contender,
)
from process import Process, steps_needed, take_turns, warmed_up
from venvs import RELEASES, source_of

HERE = Path(__file__).resolve().parent
OURS = {"lightsac", *RELEASES}
SLOWER_PATHS = ("is not compiled", "without its kernel", "cannot train together")
GRID = ["algo.lr=3e-4,1e-3", "algo.gamma=0.98,0.99", "algo.tau=0.005,0.01"]
SWEEPS = {8: GRID, 16: [*GRID, "seed=0,1"]}  # by the number of jobs


@dataclass
class Measurement:
    milliseconds: list[float]  # per step and seed, in each round
    peak_megabytes: float
    versions: dict[str, str]


@dataclass
class Bench:
    device: str
    cores: list[int]
    pythons: dict[str, Path]  # by peer
    overrides: list[str]  # for lightsac
    dataset: Path
    rounds: int

    @property
    def variables(self) -> dict[str, str]:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(len(self.cores)))
        return threads | {"JAX_PLATFORMS": self.device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def steps(self, case: Case) -> int:
        return steps_needed(case.warm_up, case.window, self.rounds)

    def matmul_rate(self) -> float:
        command = [sys.executable, str(HERE / "matmul_rate.py"), self.device]
        return float(subprocess.check_output(command, env=os.environ | self.variables))

    def measure(self, name: str) -> dict[Contender, Measurement]:
        case = CASES[self.device][name]
        with (
            tempfile.TemporaryDirectory(prefix="lightsac-benchmark-") as scratch,
            warmed_up(
                (self.start(name, who, Path(scratch, str(index))) for index, who in enumerate(case.contenders)),
                case.warm_up,
            ) as processes,
        ):
            for process in processes:
                said = process.log.read_text(errors="replace")
                if any(words in said for words in SLOWER_PATHS):
                    raise RuntimeError(said)
            times = take_turns(processes, case.warm_up, case.window, self.rounds)
            return {
                contender: Measurement(
                    [step / (contender.seeds * contender.jobs) for step in milliseconds],
                    process.finish(),
                    json.loads(process.metrics.with_name("results.json").read_text())["versions"],
                )
                for contender, process, milliseconds in zip(case.contenders, processes, times, strict=True)
            }

    def start(self, name: str, contender: Contender, folder: Path) -> Process:
        case = CASES[self.device][name]
        command: list[object]
        variables = self.variables
        if contender.library in RELEASES:
            variables = variables | {"PYTHONPATH": str(source_of(contender.library, folder.with_suffix(".source")))}
        if contender.library in OURS:
            command = [sys.executable, "-P", "-m", "lightsac"]
            if contender.jobs > 1:
                command += ["-m", "hydra/launcher=stacked", *SWEEPS[contender.jobs]]
            command += [*self.lightsac_settings(case, contender), f"run_dir='{folder}'", *self.overrides]
        else:
            command = [self.pythons[contender.library], HERE / "peer.py", contender.library, name, self.device]
            command += [self.dataset, folder, self.steps(case), *["--compile"] * contender.compiled]
        metrics = folder / ("*/metrics.csv" if contender.seeds * contender.jobs > 1 else "metrics.csv")
        return Process(list(map(str, command)), variables, self.cores, metrics, folder.with_suffix(".log"))

    def lightsac_settings(self, case: Case, contender: Contender) -> list[str]:
        settings: dict[str, object] = {
            "algo": case.algo,
            "algo.batch_size": BATCH,
            "net.hidden": list(case.hidden),
            "steps": self.steps(case),
            "log.every": case.window,
            "eval.every": 1_000_000,
            "trainer.accelerator": self.device,
        }
        if case.algo == "cql":
            settings |= {
                "data": "file",
                "data.path": f"'{self.dataset}'",
                "algo.bc_steps": 0,
                "algo.lr": 3e-4,  # as in a run of full length
                "algo.normalize_observations": "false",
                "algo.actions_per_proposal": ACTIONS_PER_PROPOSAL,
                "algo.sampled_gradient": contender.sampled_gradient or "null",
            }
        elif case.algo == "ppo":
            settings |= {"env": "hopper", "algo.rollout": PPO_ROLLOUT, "algo.epochs": PPO_EPOCHS}
            settings |= {"net.activation": "tanh", "algo.normalize_observations": "false"}  # as the peer's
        else:
            settings |= {"env": "hopper", "learning_starts": LEARNING_STARTS}
            if case.algo in ("sac", "tqc", "crossq"):  # a short run has other defaults than the peers' work
                settings |= {"algo.n_step": 1, "algo.normalize_observations": "false"}
        if "env" in settings:
            settings["eval.episodes"] = 1
        if contender != FIRST_RELEASE:
            settings["compile"] = str(not contender.eager).lower()
        if case.critic_hidden:
            settings["net.critic_hidden"] = list(case.critic_hidden)
        if contender.seeds > 1:
            settings["seeds"] = list(range(contender.seeds))
        return [f"{key}={value}" for key, value in settings.items()]
