"""The offline methods against cloning, each by its plain command: python experiments/defaults/offline.py

Each finished seed is added to offline.csv, and is not run again. With --commit, it is also committed.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from typing import Any

import minari
from recorded import OFFLINE_CURVES, add_curve, curve_of, finished, run_quietly
from table import write_table
from tasks import BEHAVIOUR, LOGS, OFFLINE_ALGORITHMS, SEEDS, Log

import lightsac


def data_of(log: Log) -> list[str]:
    """A log that is not shipped is recorded once, from the sampled actions of a SAC that was stopped early."""
    if log.behaviour_steps is None:
        return [f"data={log.name}"]
    if log.name not in minari.list_local_datasets():
        with tempfile.TemporaryDirectory() as folder:
            lightsac.train("sac", *BEHAVIOUR, env=log.task, steps=log.behaviour_steps, seed=100, run_dir=folder)
            collect = ["collect", folder, "--id", log.name, "--steps", str(log.rows)]
            subprocess.run([sys.executable, "-m", "lightsac", *collect], check=True)
    return ["data=minari", f"data.id={log.name}"]


def run_and_record(algo: str, task: str, seed: int, commit: bool, *words: str, **values: Any) -> None:
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        run = lightsac.train(algo, *words, seed=seed, run_dir=folder, **values)
        curve, logged = curve_of(run), run.results["dataset"]["return_mean"]
    add_curve(OFFLINE_CURVES, ("lightsac", algo, task, seed), curve, time.process_time() - began, commit)
    if (of_data := ("data", "", task, 0)) not in finished(OFFLINE_CURVES):
        add_curve(OFFLINE_CURVES, of_data, [(0, logged)], 0, commit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=OFFLINE_ALGORITHMS, default=OFFLINE_ALGORITHMS)
    parser.add_argument("--tasks", nargs="+", choices=[log.task for log in LOGS], default=[log.task for log in LOGS])
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--commit", action="store_true")
    args = parser.parse_args()
    run_quietly()

    logs = [log for log in LOGS if log.task in args.tasks]
    for seed, log, algo in itertools.product(args.seeds, logs, args.algos):
        if ("lightsac", algo, log.task, seed) not in finished(OFFLINE_CURVES):
            run_and_record(algo, log.task, seed, args.commit, *data_of(log))
    write_table()


if __name__ == "__main__":
    main()
